import tarfile
from pathlib import Path

import numpy as np
import pytest
from ledgers import result, write

from gnnbench.report.results import load


@pytest.fixture(scope="session")
def awkward_names():
    return ["a_b&<i>|", "=1+1", "gcn[hidden=64]", "[x](y) *z* `q` $1% #~^\\{", "</script><img src=x>", "-1--2", '@a,"b']


@pytest.fixture(scope="session")
def varied(tmp_path_factory, awkward_names):
    """A search over folds, recipes with awkward names, links, a regression, and every way to fall short."""
    random = np.random.default_rng(0)
    means = {"mlp": 0.09, "gcn": 0.71, "gat": 0.7}
    results = [result(name, random.normal(mean, 0.02, (5, 2)), trials=8) for name, mean in means.items()]
    results += [result(name, random.normal(0.8, 0.01, (1, 3)), benchmark="odd_<b>&") for name in awkward_names]
    results += [
        result("gin", [[0.6, np.nan]] * 5, trials=8),
        result("gcn", [[0.9, 0.91]], benchmark="links", task="link", metric="roc_auc", speed=None),
        result("gcn", [[1234.5, 1240.25]], benchmark="prices", metric="mae"),
        result("gcn", [], benchmark="absent", state="missing data", reason="Put <x>_1.pt in /home/me/my data/raw."),
    ]
    return write(tmp_path_factory.mktemp("varied"), *results)


@pytest.fixture
def released(tmp_path):
    """An export that the first release wrote, beside its output folder `out` and its user's files."""
    with tarfile.open(Path(__file__).parents[1] / "promises" / "study.tar.xz") as archive:
        archive.extractall(tmp_path / "study", filter="data")
    return tmp_path / "study" / "export"


@pytest.fixture(scope="session")
def results(varied):
    return load(varied)
