"""The built-in tables of molecules. Their downloads are tested in test_downloads.py."""

import pandas as pd
import pytest

from gnnbench.data.prepare import prepare
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark


def test_hiv_has_ogbs_split(real_data):
    hiv = prepare(load_benchmark("hiv"), real_data)
    parts = [(len(part), hiv.dataset.y[part].sum()) for part in vars(*hiv.folds).values()]
    assert parts == [(32_901, 1_232), (4_113, 81), (4_113, 130)]


def test_no_repeated_molecule_of_tox21_is_in_two_parts(real_data):
    tox21 = prepare(load_benchmark("tox21"), real_data)
    smiles = pd.read_csv(real_data / "moleculenet/tox21.csv.gz")["smiles"]
    assert tox21.dataset.y.shape == (8_014, 12)
    assert sum(smiles[part].nunique() for part in vars(*tox21.folds).values()) == 7_831


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop_duplicates("smiles"), "holds 7,831 molecules, but tox21 has 8,014"),
        (lambda table: table.fillna(0), "holds 96,168 labels"),
        (lambda table: table[::-1], "other molecules or labels"),
        (lambda table: table.drop(columns="smiles"), "is not MoleculeNet's table"),
    ],
)
def test_another_edition_is_refused(real_data, tmp_path, change, message):
    (tmp_path / "moleculenet").mkdir()
    table = change(pd.read_csv(real_data / "moleculenet/tox21.csv.gz"))
    table.to_csv(tmp_path / "moleculenet/tox21.csv.gz", index=False, compression={"method": "gzip", "compresslevel": 1})
    with pytest.raises(InputError, match=message):
        prepare(load_benchmark("tox21"), tmp_path)
