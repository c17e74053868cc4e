"""Tables of SMILES, held to OGB's codes and to its scaffold split."""

import sys

import numpy as np
import pandas as pd
import pytest

import gnnbench
from gnnbench.data import smiles as reader
from gnnbench.data.edges import build_graphs
from gnnbench.data.finishing import finish
from gnnbench.data.prepare import prepare
from gnnbench.data.smiles import read_smiles
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark

RINGS = [f"C1{atom}{'C' * size}1" for atom in "CNO" for size in range(1, 5)]
TABLE = pd.DataFrame({"smiles": [tail + ring for ring in RINGS for tail in ("C", "CC", "OC", "NC")]})
TABLE = TABLE.assign(active=TABLE.index % 2, activity=["CI", "CA"] * 24, dose=TABLE.index * 0.5)
LINE = "--smiles smiles --label active --folds 3"


def with_rows(*smiles):
    return pd.concat([pd.DataFrame({"smiles": smiles, "active": 1, "dose": -1.0}), TABLE], ignore_index=True)


def stay_together(prepared, ids):
    return all(np.isin(ids, part).sum() in (0, len(ids)) for fold in prepared.folds for part in vars(fold).values())


def test_atoms_and_bonds_get_ogbs_codes():
    graphs = read_smiles(["Cl[C@H](/C=C/C)Br", "*"]).graphs
    assert graphs.x[1].tolist() == [5, 2, 4, 5, 1, 0, 2, 0, 0]
    assert graphs.edge_attr[(graphs.edges.T == [2, 3]).all(axis=1)].tolist() == [[1, 2, 0]]
    assert graphs.x[-1, 0] == 118
    assert (read_smiles(["[U]", "Cl[C@H](/C=C/C)Br"]).graphs.x[1:] == graphs.x[:-1]).all()


@pytest.mark.parametrize("name", ["ogbg_molbace", "ogbg_molesol"])
def test_ogbs_own_graphs_and_split_come_out_of_its_smiles(real_data, name):
    def ogb(file):
        return pd.read_csv(real_data / name / f"{file}.csv.gz", header=None).to_numpy()

    table = pd.read_csv(real_data / name / "mapping/mol.csv.gz")
    data = gnnbench.from_frames(graphs=table, smiles="smiles", label=1, protocol={"kind": "scaffold"})
    ptr = np.r_[0, ogb("raw/num-node-list").cumsum()]
    edges = ogb("raw/edge").T + np.repeat(ptr[:-1], ogb("raw/num-edge-list")[:, 0])
    expected, _ = build_graphs(ogb("raw/node-feat"), edges, ptr, undirected=True, edge_attr=ogb("raw/edge-feat"))
    for key in ("x", "node_ptr", "edges", "edge_ptr", "edge_attr"):
        np.testing.assert_array_equal(getattr(data.dataset.graphs, key), getattr(expected, key))
    (fold,) = finish(data.benchmark, data.dataset).folds
    for part, file in zip(vars(fold).values(), ("train", "valid", "test"), strict=True):
        assert part.tolist() == sorted(ogb(f"split/scaffold/{file}")[:, 0])


def test_only_named_columns_are_features(new):
    plain = new(LINE, graphs=TABLE)
    assert plain.dataset.x_kinds == ("code",) * 9 and plain.dataset.edge_attr_kinds == ("code",) * 3
    assert plain.benchmark.metric == "roc_auc"
    graphs = new(f"{LINE} --features dose", graphs=TABLE).dataset.graphs
    assert graphs.x[:, 9:].ravel().tolist() == TABLE["dose"].repeat(graphs.node_counts).tolist()


@pytest.mark.parametrize("bad", ["C1CC", "", "CC O", "CCé", "c1cccc1", "N/A"])
def test_an_invalid_smiles_is_named_or_dropped_with_its_row(new, bad):
    table = with_rows("CCO", bad)
    with pytest.raises(InputError, match=r"graphs\.csv, line 3: .* not a valid SMILES \(1 in all\).*--drop-invalid"):
        new(LINE, graphs=table)
    dataset = new(f"{LINE} --drop-invalid --features dose", graphs=table).dataset
    kept = table.drop(1)
    assert "dropped, with no valid SMILES: 1, first graphs.csv, line 3" in new.said
    assert dataset.cleaned == {"invalid SMILES dropped": 1}
    assert (dataset.y.tolist(), list(dataset.graph_names)) == (kept["active"].tolist(), kept["smiles"].tolist())
    assert dataset.graphs.x[dataset.graphs.node_ptr[:-1], 9].tolist() == kept["dose"].tolist()


def test_salts_single_atoms_and_odd_valences_are_kept_and_counted(new):
    graphs = new(LINE, graphs=with_rows("[Na+].[Cl-]", "[Hg]", "C[Al](C)(C)(C)(C)C", "[Hg]", "*CC*")).dataset.graphs
    assert graphs.node_counts[:4].tolist() == [2, 1, 7, 1]
    for note in ("fragments: 1", "no bond: 3", "wildcard atom: 1", "unusual valence: 1", "an earlier row: 1"):
        assert note in new.said


@pytest.mark.parametrize("more", ["", "--group smiles", "--group batch", "--protocol holdout"])
@pytest.mark.parametrize(
    "forms",
    [
        ["C[C@H]1CCNCCOCC1", "C1COCCNCC[C@@H]1C", "CC1CC[NH2+]CCOCC1.[Cl-]", "CC1CCNCCOCC1.c1ccncc1"],
        ["CCCC(=O)O", "OC(=O)CCC", "[Na+].CCCC(=O)[O-]", "[2H]CCCC(=O)O"],
    ],
)
def test_the_forms_of_a_molecule_stay_in_one_part(new, forms, more):
    table = with_rows(*forms).assign(batch=np.arange(52), dose=np.arange(52.0))
    folds = "" if "protocol" in more else "--folds 3"
    assert stay_together(new(f"--smiles smiles --label dose --metric mae {folds} {more}", graphs=table), range(4))


@pytest.mark.parametrize(
    "forms",
    [
        ["c1ccccc1CC", "[cH:1]1ccccc1CC", "[cH:3]1cccc[c:2]1[CH2:7]C"],
        ["CCN1CCCCC1C", "CC[N:1]1CCCC[CH:2]1C", "[H:4]CCN1CCCCC1C"],
        ["NCCc1ccccc1", "NCCc1ccccc1.OC(=O)[C@H](O)C(O)C(=O)O", "[NH3+]CCc1ccccc1.Cc1ccc(cc1)S(=O)(=O)[O-]"],
        ["C[n+]1ccccc1", "C[n+]1ccccc1.[O-]S(=O)(=O)C(F)(F)F", "C[n+]1ccccc1.F[P-](F)(F)(F)(F)F"],
        ["Cc1ccc(cc1)S(=O)(=O)O", "[Na+].Cc1ccc(cc1)S(=O)(=O)[O-]", "O.CO.Cc1ccc(cc1)S(=O)(=O)O"],
    ],
)
def test_atom_maps_and_large_counter_ions_leave_the_parent_as_it_is(forms):
    keys = read_smiles(forms).split_keys
    assert keys["parent"].tolist() == keys["parent scaffold"].tolist() == [0, 0, 0]


def test_scaffolds_stay_in_one_part_unless_molecules_are_the_groups(new):
    scaffolds = np.arange(48).reshape(12, 4)
    by_scaffold, by_molecule = (
        new(f"{LINE} {more}", graphs=TABLE) for more in ("--metric f1", "--metric f1 --group 1")
    )
    assert by_scaffold.protocol == "nested stratified 3-fold with scaffolds together"
    assert all(stay_together(by_scaffold, ids) for ids in scaffolds)
    assert not all(stay_together(by_molecule, ids) for ids in scaffolds)


def test_a_split_that_parts_two_forms_says_so(new):
    table = with_rows("CCN", "CCN.Cl").assign(split=["train", "test", *["train"] * 40, *["test"] * 8])
    new("--smiles smiles --label active --metric f1", graphs=table)
    assert "1 test molecule with a repeat, salt or stereoisomer outside" in new.said


def test_a_frame_gives_what_its_file_gives_and_can_be_saved(new):
    read = new(f"{LINE} --features dose,activity", graphs=TABLE)
    data = gnnbench.from_frames(graphs=TABLE, smiles="smiles", label="active", features=["dose", "activity"], folds=3)
    for other in (finish(data.benchmark, data.dataset), prepare(load_benchmark(str(data.save("saved.yaml"))), None)):
        assert (other.data_digest, other.split_digests) == (read.data_digest, read.split_digests)


def test_the_same_smiles_are_read_once(monkeypatch):
    first = read_smiles(["CCO", "CCCl"])
    monkeypatch.setattr(reader, "_parse", lambda *_, **__: pytest.fail("RDKit was asked again."))
    assert (read_smiles(["CCO", "CCCl"]).graphs.x == first.graphs.x).all()


def test_without_rdkit_the_message_names_the_extra(new, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit", None)
    monkeypatch.delitem(sys.modules, "gnnbench.data.smiles")
    with pytest.raises(InputError, match=r"needs RDKit.*\.\[chem\]"):
        new(LINE, graphs=TABLE)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--smiles activity --label dose --features dose", "cannot be both label and numeric"),
        ("--smiles dose --label active", "nor are most others"),
        (f"{LINE} --edges graphs.csv", "neither --edges nor --nodes"),
        (f"{LINE} --graph-features dose", "Name those columns in --features"),
        (f"{LINE} --directed", "--directed has no effect"),
        (f"{LINE} --task node", "the task is graph"),
        (f"{LINE} --protocol scaffold", "Both --folds and --protocol"),
        ("--smiles smiles --label active --folds 13", "as many scaffolds, and there are 12"),
        ("--smiles smiles --label active --protocol scaffold --group dose", "takes no notice of --group"),
        ("--label active", "molecules with --graphs FILE --smiles COLUMN"),
    ],
)
def test_refusals(new, line, message):
    with pytest.raises(InputError, match=message):
        new(line, graphs=TABLE)


def test_an_overlong_smiles_is_refused_unread(new):
    with pytest.raises(InputError, match=r"line 2: .* limit of 2,000 characters"):
        new(LINE, graphs=with_rows("C" * 2001))
