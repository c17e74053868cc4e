"""Works out where the mirror goes, and keeps any credentials apart from the address."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from gnnbench.errors import InputError

DATABASE = "mlflow.db"
ARTIFACTS = "mlartifacts"
SQLITE = "sqlite:///"
LEADERBOARD_VIEW, TRIALS_VIEW = "leaderboard", "trials"
VIEW_TAG = "mlflow.sharedViewState."  # An experiment keeps a saved view in a tag of this name and the view's.
# MLflow reaches out to the internet unless told not to.
OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


class MirrorError(RuntimeError):
    """MLflow failed at an address. The message holds no credentials."""


class DeletedExperimentError(MirrorError):
    """The user deleted an experiment. Its name stays taken, so its benchmark cannot be mirrored."""


@dataclass(frozen=True)
class Address:
    name: str  # It holds no credentials, so it is safe to show and to store.
    database: Path | None = None  # This is None for a server, whose URL is `name`.
    credentials: dict[str, str] = field(default_factory=dict, repr=False)  # as MLflow's environment variables


def deletion_notice(benchmark: str, experiment: str, address: Address) -> str:
    uri = f"{SQLITE}{address.database}" if address.database else address.name
    restore = f"MLFLOW_TRACKING_URI={shlex.quote(uri)} mlflow experiments restore --experiment-id {experiment}"
    return f"The experiment '{benchmark}' was deleted in MLflow, and is left out. To restore it: `{restore}`."


def local(folder: Path) -> Address:
    return Address(str(folder / DATABASE), folder.absolute() / DATABASE)


def resolve(folder: Path, tracking_uri: str | None) -> Address:
    """Use `tracking_uri` if it is given, then GNNBENCH_TRACKING_URI, and otherwise the output folder's database."""
    tracking_uri = tracking_uri or os.environ.get("GNNBENCH_TRACKING_URI")
    if not tracking_uri:
        return local(folder)
    if tracking_uri.startswith(SQLITE) and (path := tracking_uri.removeprefix(SQLITE)):
        database = Path(path).absolute()
        return Address(f"{SQLITE}{database}", database)
    try:
        return _server(tracking_uri)
    except ValueError:
        # The address is not quoted: there is no telling which part of a malformed one is the password.
        raise InputError(
            "--tracking-uri must be http(s)://[USER:PASSWORD@]HOST[:PORT][/PATH], with the password percent-encoded, "
            "or sqlite:///FILE. For another database, start `mlflow server` on it and give the server's address."
        ) from None


def _server(tracking_uri: str) -> Address:
    url = urlsplit(tracking_uri)
    misplaced = url.query or url.fragment or "@" in url.path
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or misplaced:
        raise ValueError
    given = {"MLFLOW_TRACKING_USERNAME": url.username, "MLFLOW_TRACKING_PASSWORD": url.password}
    name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
    return Address(name, credentials={key: unquote(value) for key, value in given.items() if value})
