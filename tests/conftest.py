import os
from pathlib import Path

import pytest

# Read once, then hidden, so that only tests that ask for `real_data` can see it.
REAL_DATA = os.environ.pop("GNNBENCH_DATA", None) or os.environ.get("GNNBENCH_TEST_DATA")
if REAL_DATA:
    os.environ["GNNBENCH_TEST_DATA"] = REAL_DATA = str(Path(REAL_DATA).resolve())


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA:
        pytest.skip("needs the real data sets: set GNNBENCH_DATA to their folder")
    return Path(REAL_DATA)


@pytest.fixture(scope="session")
def empty_mlflow(tmp_path_factory):
    """To copy: creating one takes seconds."""
    import mirrored  # late, so that only the tests that need it pay for MLflow

    folder = tmp_path_factory.mktemp("template")
    mirrored.client(folder).get_experiment("0")
    return folder / "mlflow.db"


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """An empty cache, and a dead loopback proxy so that no test can reach a download host."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GNNBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        for name in ("http_proxy", "https_proxy"):
            patch.setenv(name, "http://127.0.0.1:9")
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        yield
