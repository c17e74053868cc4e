"""MLflow's web application, with one script added to its page. Only the server's process imports this.

MLflow applies a saved view once, and forgets its columns on Reload or Back unless the user presses "Override saved
view". The script presses that button when one of our views opens.
"""

from pathlib import Path

from flask import request
from mlflow.server import app as pages
from mlflow.server.fastapi_app import app

from gnnbench.mirror.address import LEADERBOARD_VIEW, TRIALS_VIEW

__all__ = ["app"]

SCRIPT = f"""<script>
new MutationObserver(() => {{
  if (/viewStateShareKey=({LEADERBOARD_VIEW}|{TRIALS_VIEW})(&|$)/.test(location.hash))
    document.querySelector('[data-component-id="mlflow.experiment_page.shared_view.override"]')?.click();
}}).observe(document.body, {{childList: true, subtree: true}});
</script>"""


@pages.before_request
def page_with_script() -> str | None:
    if request.path != "/":
        return None
    return Path(str(pages.static_folder), "index.html").read_text("utf-8").replace("</body>", f"{SCRIPT}</body>")
