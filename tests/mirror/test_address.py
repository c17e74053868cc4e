from pathlib import Path

import pytest

from gnnbench.errors import InputError
from gnnbench.mirror.address import resolve


def test_credentials_are_kept_apart():
    address = resolve(Path("out"), "https://ann:s3%40cret@example.test:8443/mlflow/")
    assert address.name == "https://example.test:8443/mlflow"
    assert address.credentials == {"MLFLOW_TRACKING_USERNAME": "ann", "MLFLOW_TRACKING_PASSWORD": "s3@cret"}
    assert "cret" not in repr(address)


@pytest.mark.parametrize(
    "given",
    [
        "postgresql://ann:s3cret@example.test/db",
        "http://ann:s3cret/x@example.test",
        "http://ann:12/s3cret@example.test",
        "http://ann:12#s3cret@example.test",
        "http://example.test/?token=s3cret",
        "ann:s3cret@example.test:5000",
        "http://[s3cret",
        "sqlite:///",
    ],
)
def test_a_malformed_address_is_refused_without_quoting_it(given):
    with pytest.raises(InputError, match="--tracking-uri must be") as refusal:
        resolve(Path("out"), given)
    assert "s3cret" not in str(refusal.value)


def test_the_flag_beats_the_variable_which_beats_the_folder(tmp_path, monkeypatch):
    assert resolve(tmp_path, None).database == tmp_path / "mlflow.db"
    monkeypatch.setenv("GNNBENCH_TRACKING_URI", "http://example.test")
    assert resolve(tmp_path, None).name == "http://example.test"
    assert resolve(tmp_path, f"sqlite:///{tmp_path}/other.db").database == tmp_path / "other.db"
