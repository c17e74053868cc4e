"""Nothing that a PyG object holds is lost unnoticed, and ordinary data sets meet no question."""

import shutil

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric import transforms
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.datasets import KarateClub, Planetoid, TUDataset
from torch_geometric.utils import from_networkx

from gnnbench.data.prepare import prepare
from gnnbench.data.user.memory import from_pyg
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark

NODES = torch.arange(60)
RING = from_networkx(nx.circulant_graph(60, [1, 2])).edge_index


def ring(**changes):
    x = torch.randn(60, 3, generator=torch.Generator().manual_seed(0))
    return Data(**{"x": x, "edge_index": RING, "y": NODES % 3} | changes)


def prepared(data):
    return prepare(data.benchmark, None, data.dataset)


class Molecules(InMemoryDataset):
    """It has the form of OGB's molecules."""

    def __init__(self):
        super().__init__()
        rng, bonds = np.random.default_rng(0), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        graphs = [
            Data(
                torch.tensor(rng.integers([119, 5, 12, 12, 10, 6, 6, 2, 2], size=(3, 9))),
                bonds,
                torch.tensor(rng.integers([5, 6, 2], size=(4, 3))),
                torch.tensor([[number % 2 * 1.0]]),
                smiles="CCO",
            )
            for number in range(40)
        ]
        self.data, self.slices = self.collate(graphs)

    def get_idx_split(self):
        return {"train": torch.arange(20), "valid": torch.arange(20, 30), "test": torch.arange(30, 40)}


def test_molecules_keep_their_codes_and_their_split_also_when_saved(tmp_path):
    data = from_pyg(molecules := Molecules())
    result = prepared(data)
    assert result.dataset.x_kinds + result.dataset.edge_attr_kinds == ("code",) * 12
    assert result.dataset.graphs.x.tolist() == molecules.x.tolist()
    assert (result.dataset.class_names, result.folds[0].test.tolist()) == (("0", "1"), list(range(30, 40)))
    saved = prepare(load_benchmark(data.save(tmp_path / "mine.yaml")), None)
    assert (saved.data_digest, saved.split_digests) == (result.data_digest, result.split_digests)
    assert prepared(from_pyg(molecules[10:])).folds[0].test.tolist() == list(range(20, 30))
    assert prepared(from_pyg(molecules, codes=False)).data_digest != result.data_digest


@pytest.mark.parametrize("taken", ["mine.yaml", "mine.npz"])
def test_saving_replaces_no_file(tmp_path, taken):
    (tmp_path / taken).write_text("mine")
    with pytest.raises(InputError, match=f"{taken} exists"):
        from_pyg(ring()).save(tmp_path / "mine.yaml")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(taken, "mine")]


def test_the_karate_club_gets_drawn_folds(capsys):
    assert len(prepared(from_pyg(KarateClub())).folds) == 10
    assert "Own split:  not used" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["Cora", "CiteSeer", "PubMed", "MUTAG", "ENZYMES", "IMDB-BINARY"])
def test_published_data_sets_meet_no_question(real_data, tmp_path, name):
    shutil.copytree(real_data / name / "raw", tmp_path / name / "raw")
    if name.isupper():
        dataset = TUDataset(tmp_path, name, use_node_attr=True)
        assert len(prepared(from_pyg(dataset)).dataset.graphs) == len(dataset)
        return
    dataset = Planetoid(tmp_path, name, transform=transforms.NormalizeFeatures())
    for task in ("node", "link"):
        result = prepared(from_pyg(dataset, task=task)).dataset
        assert np.array_equal(result.graphs.x, dataset[0].x)
        assert not result.continuous.any() and result.graphs.node_type is None


def test_a_further_attribute_is_made_features_or_ignored_or_stops():
    data = transforms.AddRandomWalkPE(4, attr_name="pe")(ring())
    with pytest.raises(InputError, match=r"has 'pe'.*`features=\['x', 'pe'\]`.*`ignore=\['pe'\]`"):
        from_pyg(data)
    assert from_pyg(data, features=["x", "pe"]).dataset.graphs.x.shape == (60, 7)
    assert from_pyg(data, ignore="pe").dataset.graphs.x.shape == (60, 3)


def test_the_attributes_of_a_networkx_graph():
    data = from_networkx(nx.karate_club_graph())
    with pytest.raises(InputError, match=r"has 'club'.*`label='club'`"):
        from_pyg(data)
    dataset = from_pyg(data, label="club").dataset
    assert (dataset.class_names, dataset.graphs.edge_weight.sum()) == (("Mr. Hi", "Officer"), data.weight.sum())


def test_a_sparse_adjacency_keeps_its_directions_and_weights():
    data = ring(edge_index=torch.stack([NODES, NODES.roll(1)]), edge_weight=NODES + 1.0)
    sparse = transforms.ToSparseTensor()(data.clone())
    assert sparse.edge_index is None
    assert prepared(from_pyg(sparse)).data_digest == prepared(from_pyg(data)).data_digest


def test_weighted_self_loops_stop():
    data = transforms.GCNNorm()(ring(edge_index=RING[:, 9:]))
    with pytest.raises(InputError, match=r"GCNNorm.*`drop_self_loops=True`"):
        from_pyg(data)
    assert from_pyg(data, drop_self_loops=True).dataset.cleaned == {"self-loops dropped": 60}


def test_a_split_without_validation_keeps_its_test_part_and_one_without_a_test_part_stops():
    [fold] = prepared(from_pyg(ring(train_mask=NODES < 40, test_mask=NODES >= 40))).folds
    assert (len(fold.val), sorted([*fold.train, *fold.val]), fold.test.min()) == (4, list(range(40)), 40)
    with pytest.raises(InputError, match=r"test part of fold 0 is empty.*`folds=10`"):
        from_pyg(ring(train_mask=NODES < 40, val_mask=NODES >= 40))


def test_node_labels_on_several_graphs_are_refused_by_name():
    with pytest.raises(InputError, match="each node of several graphs, as in PPI"):
        from_pyg([ring(), ring()])


@pytest.mark.parametrize(("y", "metric"), [(NODES % 20 - 5.0, "mae"), (NODES % 2 * 1.0, "accuracy")])
def test_floats_are_a_regression_unless_all_are_0_or_1(y, metric):
    data = from_pyg(ring(y=y))
    assert (data.benchmark.metric, data.dataset.y.tolist()) == (metric, y.tolist())


@pytest.mark.parametrize(("y", "gap"), [(NODES % 3 - 1, "-1"), (torch.eye(3)[NODES % 3][:, 1:], "none")])
def test_a_label_that_may_mean_no_label(y, gap):
    with pytest.raises(InputError, match=rf"`unlabelled=\['{gap}'\]`.*`unlabelled=\[\]`"):
        from_pyg(ring(y=y))
    assert from_pyg(ring(y=y), unlabelled=[gap]).dataset.y[:3].tolist() == [-1, 0, 1]
    assert len(set(from_pyg(ring(y=y), unlabelled=[]).dataset.y) - {-1}) == 3
    masks = {f"{part}_mask": (NODES % 3 > 0) & (n == NODES // 20) for n, part in enumerate(("train", "val", "test"))}
    assert from_pyg(ring(y=y, **masks)).dataset.y[:3].tolist() == [-1, 0, 1]


def test_large_integers_could_be_codes_or_quantities():
    with pytest.raises(InputError, match=r"integers up to 2,006.*`codes=True`.*`codes=False`"):
        from_pyg(ring(x=2000 + NODES[:, None] % 7))


@pytest.mark.parametrize("levels", [2, 7])
def test_an_edge_attr_that_may_be_the_weight(levels, tmp_path):
    weights = RING.sum(0) % levels * 1000 + 1000.0
    with pytest.raises(InputError, match=r"`weight='edge_attr'`.*`edge_features=\['edge_attr'\]`"):
        from_pyg(ring(edge_attr=weights))
    result = prepared(data := from_pyg(ring(edge_attr=weights), weight="edge_attr"))
    graphs = result.dataset.graphs
    assert result.dataset.edge_attr_kinds == ("unscaled",)
    assert graphs.edge_attr[:, 0] == pytest.approx(graphs.edge_weight / graphs.edge_weight.mean())
    assert result.data_digest == prepared(from_pyg(ring(edge_weight=weights))).data_digest
    assert result.data_digest == prepare(load_benchmark(data.save(tmp_path / "mine.yaml")), None).data_digest
    feature = from_pyg(ring(edge_attr=weights), edge_features="edge_attr").dataset
    assert (feature.edge_attr_kinds, feature.graphs.edge_weight) == (("continuous",), None)


@pytest.mark.parametrize(("low", "high", "width"), [(18, 90, 1), (0, 90, 1), (18, 30, 1), (0, 30, 4), (40, 160, 9)])
def test_measurements_in_whole_numbers_are_not_taken_for_codes(low, high, width):
    x = torch.tensor(np.random.default_rng(0).integers(low, high, size=(60, width)))
    for data in (ring(x=x), [ring(x=x, y=NODES[:1] + number % 2) for number in range(20)]):
        with pytest.raises(InputError, match=r"`codes=True`.*`codes=False`"):
            from_pyg(data)
    assert from_pyg(ring(x=x), codes=False).dataset.x_kinds == ("continuous",) * width


def test_the_summary_says_that_three_coordinates_become_features(capsys):
    graphs = from_pyg(ring(pos=ring().x.flip(0))).dataset.graphs
    assert (graphs.x.shape, graphs.pos) == ((60, 6), None)
    assert "appended to the node features, since only two columns can be positions: 'pos'" in capsys.readouterr().err


@pytest.mark.parametrize("apart", [False, True])
def test_split_links_are_refused(apart):
    parts = transforms.RandomLinkSplit(is_undirected=True, split_labels=apart)(ring())
    for data in (parts, parts[0]):
        with pytest.raises(InputError, match="Give the unsplit graph"):
            from_pyg(data)


def test_an_edge_feature_that_gives_the_graphs_label_away():
    graphs = [ring(y=NODES[:1] + n % 2, edge_attr=torch.tensor([[n % 7 / 2, n % 2]] * 240)) for n in range(40)]
    with pytest.raises(InputError, match=r"'edge_attr', column 1 alone tells.*`edge_features=\['edge_attr'\]`"):
        from_pyg(graphs)
    assert from_pyg(graphs, edge_features="edge_attr").dataset.graphs.edge_attr.shape[1] == 2


@pytest.mark.parametrize(("atoms", "bonds"), [([28], [4]), ([119, 9, 11, 12, 9, 5, 8, 2, 2], [22, 6, 2])])
def test_the_codes_of_zinc_and_of_from_smiles_meet_no_question(atoms, bonds):
    def codes(levels, rows):
        return torch.tensor(rng.integers(levels, size=(rows, len(levels))))

    rng = np.random.default_rng(0)
    graphs = [ring(x=codes(atoms, 60), edge_attr=codes(bonds, 240).squeeze(), y=number / 2) for number in range(20)]
    dataset = from_pyg(graphs).dataset
    assert dataset.x_kinds + dataset.edge_attr_kinds == ("code",) * len(atoms + bonds)


def test_floats_are_not_left_as_quantities_when_codes_are_asked_for():
    with pytest.raises(InputError, match="`codes=True` has no effect"):
        from_pyg(ring(x=NODES[:, None] % 7.0), codes=True)


def test_saving_keeps_a_given_name(tmp_path):
    assert load_benchmark(from_pyg(ring(), name="rings").save(tmp_path / "a.yaml")).name == "rings"
    assert load_benchmark(from_pyg(ring()).save(tmp_path / "b.yaml")).name == "b"


SPLIT = {"train": NODES[:30], "valid": NODES[30:45], "test": NODES[45:]}
GAPPY = torch.stack([NODES % 2, NODES // 7 % 2, NODES // 3 % 2], 1).where(
    NODES[:, None] % 4 != torch.arange(3), torch.nan
)


@pytest.mark.parametrize(
    ("y", "kind", "metric"), [(GAPPY, "labels", "roc_auc"), (GAPPY + NODES[:, None] / 8, "numbers", "mae")]
)
@pytest.mark.parametrize("form", ["nodes", "rows", "vectors"])
def test_several_labels_with_gaps(tmp_path, y, kind, metric, form):
    graphs = [ring(x=ring().x + n, y=row[None] if form == "rows" else row) for n, row in enumerate(y)]
    data = from_pyg(ring(y=y) if form == "nodes" else graphs, split=SPLIT)
    assert (data.dataset.target_kind, data.benchmark.metric) == (kind, metric)
    np.testing.assert_array_equal(data.dataset.y, y)
    assert prepare(load_benchmark(data.save(tmp_path / "mine.yaml")), None).data_digest == prepared(data).data_digest


@pytest.mark.parametrize("dtype", [torch.float, torch.long])
def test_a_mark_among_several_labels_is_asked_about(dtype):
    data = ring(y=GAPPY.nan_to_num(-1).to(dtype))
    with pytest.raises(InputError, match=r"not -1.*`unlabelled=\['-1'\]`"):
        from_pyg(data)
    np.testing.assert_array_equal(from_pyg(data, unlabelled=[-1], split=SPLIT).dataset.y, GAPPY)


def test_a_feature_that_gives_one_of_several_labels_away():
    with pytest.raises(InputError, match="column 0 alone tells the label"):
        from_pyg(ring(x=GAPPY[:, 2:].nan_to_num(), y=GAPPY))


def parts_of(data):
    return [[part.tolist() for part in vars(fold).values()] for fold in prepared(data).folds]


FOLDS = [[[*range(30)], [*range(30, 40)], [*range(40, 60)]], [[*range(25, 60)], [*range(5)], [*range(5, 25)]]]


@pytest.mark.parametrize("names", [("train_idx", "val_idx", "test_idx"), ("idx_train", "idx_val", "idx_test")])
def test_a_split_by_numbers(names):
    first = {name: torch.tensor(ids).flip(0) for name, ids in zip(names, FOLDS[0], strict=True)}
    both = {name: list(map(torch.tensor, ids)) for name, *ids in zip(names, *FOLDS, strict=True)}
    assert parts_of(from_pyg(ring(**first))) == FOLDS[:1]
    assert parts_of(from_pyg(ring(**{name: ids[:, None] for name, ids in first.items()}))) == FOLDS[:1]
    assert parts_of(from_pyg(ring(**both))) == FOLDS


def test_a_given_split_replaces_the_datas_own_also_when_saved(tmp_path):
    split = [dict(zip(("train", "valid", "test"), fold, strict=True)) for fold in FOLDS]
    data = from_pyg(ring(train_mask=NODES < 9, test_mask=NODES > 9), split=split)
    assert parts_of(data) == FOLDS
    assert prepare(load_benchmark(data.save(tmp_path / "a.yaml")), None).split_digests == prepared(data).split_digests
    given = {"train": [*range(9)], "valid": [9, 10], "test": [11, 12]}
    assert parts_of(from_pyg(Molecules()[5:], split=given)) == [list(given.values())]


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"train": [0, 1], "test": [60]}, "'test' lists 60, but the 60 items"),
        ({"train": [0, -1], "test": [2]}, "'train' lists -1"),
        ({"train": [0, 1, 1], "test": [2]}, "lists 1 twice"),
        ({"train": [0, 1], "valid": [3], "test": [1]}, "holds node 1 twice"),
        ({"train": [0, 1], "dev": [2]}, "has 'dev'"),
        ({"train": ["a"], "test": [2]}, "should list numbers"),
        ({"train": [0], "val": [1], "valid": [2]}, "another entry gives too"),
        ([{"train": [0], "val": [1], "test": [2]}, {"train": [1], "val": [0]}], "not given for the same folds"),
        ([([0, 1], [2])], "should be a dictionary"),
    ],
)
def test_a_faulty_split_is_named(split, message):
    with pytest.raises(InputError, match=message):
        from_pyg(ring(), split=split)


@pytest.mark.parametrize("options", [{"task": "link"}, {"folds": 3}])
def test_a_split_that_would_not_be_used_is_refused(options):
    with pytest.raises(InputError, match="`split` has no effect"):
        from_pyg(ring(), split={"train": [0, 1], "test": [2]}, **options)
