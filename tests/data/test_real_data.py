import gzip
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from data_cases import edge_set, unordered

from gnnbench.data.dataset import LinkFold, Links
from gnnbench.data.describe import describe
from gnnbench.data.edges import adjacency
from gnnbench.data.prepare import prepare
from gnnbench.data.serialize import content_digest
from gnnbench.data.splits.hard_negatives import hard_negatives
from gnnbench.data.user.memory import from_pyg
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark


@pytest.fixture
def load(real_data):
    return lambda name: prepare(load_benchmark(name), real_data)


def sizes(fold):
    return [len(fold.train), len(fold.val), len(fold.test)]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("cora", (1, 2708, 10556, 1433, 7, 1, 0)),
        ("citeseer", (1, 3327, 9104, 3703, 6, 1, 48)),
        ("pubmed", (1, 19717, 88648, 500, 3, 1, 0)),
        ("cora-random", (1, 2485, 10138, 1433, 7, 100, 0)),
        ("enzymes", (600, 19580, 74564, 21, 6, 10, 106)),
        ("imdb-binary", (1000, 19773, 193062, 136, 2, 10, 0)),
        ("imdb-multi", (1500, 19502, 197806, 89, 3, 10, 0)),
        ("mutag", (188, 3371, 7442, 7, 2, 10, 0)),
        ("proteins", (1113, 43471, 162088, 4, 2, 10, 5)),
        ("minesweeper", (1, 10000, 78804, 7, 2, 10, 0)),
        ("minesweeper-luo", (1, 10000, 78804, 7, 2, 3, 0)),
        ("tolokers", (1, 11758, 1038000, 10, 2, 10, 0)),
        ("chameleon-filtered", (1, 890, 17708, 2325, 5, 10, 0)),
        pytest.param("mnist-grid", (70000, 70000 * 784, 70000 * 5940, 3, 10, 1, 0), marks=pytest.mark.slow),
    ],
)
def test_counts(load, name, counts):
    facts = describe(load(name))
    keys = ("graphs", "nodes", "edges", "features", "classes", "folds", "isolated_nodes")
    assert tuple(facts[key] for key in keys) == counts


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["Cora", "CiteSeer", "PubMed"])
def test_planetoid_agrees_with_pyg(load, real_data, name):
    from torch_geometric.io import read_planetoid_data

    theirs, ours = read_planetoid_data(str(real_data / name / "raw"), name), load(name.lower())
    has_features = theirs.x.sum(1).numpy() > 0
    np.testing.assert_allclose(ours.dataset.graphs.x, theirs.x / theirs.x.sum(1, keepdim=True).clamp(1e-9), rtol=1e-5)
    assert np.array_equal(ours.dataset.y, np.where(has_features, theirs.y, -1))
    assert edge_set(ours.dataset.graphs) == set(map(tuple, theirs.edge_index.T.tolist()))
    for part, ids in vars(ours.folds[0]).items():
        assert np.array_equal(ids, np.flatnonzero(theirs[f"{part}_mask"]))


@pytest.mark.parametrize(("name", "count"), [("citeseer", 15), ("citeseer-cv", 15), ("citeseer-random", 10)])
def test_citeseer_nodes_without_features_are_in_no_part(load, name, count):
    result = load(name)
    empty = np.flatnonzero(~result.dataset.graphs.x.any(axis=1))
    assert result.dataset.y[empty].tolist() == [-1] * count
    assert not any(np.isin(ids, empty).any() for fold in result.folds for ids in vars(fold).values())


def test_no_held_out_cora_link_is_in_the_message_graph(load):
    result = load("cora-link")
    assert set(np.unique(result.dataset.graphs.x)) == {0, 1}
    for fold in result.folds:
        parts = [fold.train, fold.val.positive, fold.test.positive, fold.val.negative, fold.test.negative]
        assert list(map(len, parts)) == [4488, 263, 527, 263, 527]
        assert len(unordered(np.vstack(parts))) == sum(map(len, parts))


def test_enzymes_keeps_its_attributes_and_erricas_folds(load, real_data):
    result = load("enzymes")
    x = result.dataset.graphs.x
    assert (round(x.min()), round(x.max())) == (-213, 762)
    assert result.dataset.continuous.tolist() == [True] * 18 + [False] * 3
    assert result.dataset.feature_set == "18 attributes + 3 node labels, standardised"
    published = json.loads((real_data / "splits/errica/ENZYMES_splits.json").read_text())
    for fold, outer in zip(result.folds, published, strict=True):
        assert (set(fold.test), set(fold.val)) == (set(outer["test"]), set(outer["model_selection"][0]["validation"]))
        assert np.bincount(result.dataset.y[fold.test]).tolist() == [10] * 6


def test_imdb_twins_are_reported_and_the_grouped_folds_keep_them_together(load):
    plain, grouped = describe(load("imdb-binary")), load("imdb-binary-grouped")
    assert plain["cleaned"] == {"repeated edges dropped": 386_124 - 193_062}
    assert plain["twins"]["distinct_graphs"] == 537
    assert plain["twins"]["crossing"] > 500
    assert describe(grouped)["twins"]["crossing"] == 0
    for fold in grouped.folds:
        assert np.abs(np.bincount(grouped.dataset.y[fold.test]) - 50).max() <= 2


def common_neighbour_mrr(fold, nodes):
    known = adjacency(fold.train, nodes)
    common = (known @ known).toarray()
    positive, negative = common[tuple(fold.test.positive.T)], common[tuple(fold.test.negative.T)]
    return 100 * np.mean(1 / (1 + ((negative > positive).sum(0) + (negative >= positive).sum(0)) / 2))


def test_hearts_files_give_its_published_score(load):
    (fold,) = load("citeseer-heart").folds
    assert (len(fold.train), fold.val.negative.shape, fold.test.negative.shape) == (3870, (227, 500, 2), (455, 500, 2))
    assert round(common_neighbour_mrr(fold, 3327), 2) == 8.42


def test_sampled_hard_negatives_are_as_hard_as_hearts(load):
    result = load("citeseer-heart")
    (fold,) = result.folds
    sampled = hard_negatives(result.dataset.graphs.x, fold.train, fold.test.positive, 500, np.random.RandomState(0))
    ours = LinkFold(fold.train, fold.val, Links(fold.test.positive, sampled))
    assert common_neighbour_mrr(ours, 3327) == pytest.approx(8.42, abs=1.5)


def test_an_edited_raw_label_is_used_and_a_cut_file_is_refused(real_data, tmp_path):
    shutil.copytree(real_data / "MUTAG", tmp_path / "MUTAG", copy_function=shutil.copyfile)
    case, labels, edges = (
        load_benchmark("mutag"),
        *(tmp_path / f"MUTAG/raw/MUTAG_{p}.txt" for p in ("graph_labels", "A")),
    )
    before = prepare(case, tmp_path)
    labels.write_text("-" + labels.read_text())
    after = prepare(case, tmp_path)
    assert (before.dataset.y[0], after.dataset.y[0]) == (1, 0)
    assert before.data_digest != after.data_digest
    for file in (edges, edges.with_name("MUTAG_edge_labels.txt")):
        file.write_text("\n".join(file.read_text().splitlines()[:7000]))
    with pytest.raises(InputError, match="directed edges, but MUTAG has 7,442"):
        prepare(case, tmp_path)


def copied(real_data, folder, root):
    shutil.copytree(real_data / folder, root / folder, copy_function=shutil.copyfile)
    for path in (root / folder, *(root / folder).rglob("*/")):
        path.chmod(0o755)
    return root / folder


def assert_same_graph(ours, theirs):
    assert edge_set(ours.graphs) == set(map(tuple, theirs.edge_index.T.tolist()))
    np.testing.assert_allclose(ours.graphs.x, theirs.x, rtol=1e-5)
    assert np.array_equal(ours.y, theirs.y)


def test_minesweeper_agrees_with_pyg(load, real_data, tmp_path):
    from torch_geometric.datasets import HeterophilousGraphDataset

    copied(real_data, "minesweeper", tmp_path)
    theirs, ours = HeterophilousGraphDataset(tmp_path, "Minesweeper")[0], load("minesweeper")
    assert_same_graph(ours.dataset, theirs)
    for number, fold in enumerate(ours.folds):
        for part, ids in vars(fold).items():
            assert np.array_equal(ids, np.flatnonzero(theirs[f"{part}_mask"][:, number]))
    assert load("minesweeper-luo").split_digests == ours.split_digests[:3]


def test_amazon_photo_agrees_with_pyg_and_has_luos_split(load, real_data, tmp_path):
    from torch_geometric.datasets import Amazon
    from torch_geometric.transforms import NormalizeFeatures

    copied(real_data, "Photo", tmp_path)
    ours = load("amazon-photo")
    assert_same_graph(ours.dataset, Amazon(tmp_path, "Photo", NormalizeFeatures())[0])
    assert sizes(ours.folds[0]) == [4590, 1530, 1530]
    assert set(ours.folds[0].test) == set(np.load(real_data / "splits/luo/amazon-photo_split.npz")["test"])


def test_imdb_movies_agrees_with_pyg_and_with_its_hetero_data(load, real_data, tmp_path):
    from torch_geometric.datasets import IMDB

    typed, ours = IMDB(copied(real_data, "IMDB", tmp_path)), load("imdb-movies")
    theirs, graphs = typed[0].to_homogeneous(), ours.dataset.graphs
    assert_same_graph(ours.dataset, theirs)
    assert np.array_equal(graphs.node_type, theirs.node_type)
    assert np.array_equal(graphs.edge_type, theirs.edge_type[np.lexsort(theirs.edge_index.numpy())])
    assert sizes(ours.folds[0]) == [400, 400, 3478]
    mine = from_pyg(typed).dataset
    assert content_digest(mine.y, mine.given_folds) == content_digest(ours.dataset.y, ours.folds)
    assert content_digest(replace(mine.graphs, x=mine.graphs.x[:, :-3])) == content_digest(graphs)


@pytest.mark.parametrize(("name", "parts"), [("molbace", [1210, 151, 152]), ("molesol", [902, 113, 113])])
def test_molecules_agree_with_their_files(load, real_data, name, parts):
    def table(stem):
        return np.loadtxt(real_data / f"ogbg_{name}/{stem}.csv.gz", delimiter=",")

    ours = load(f"ogbg-{name}")
    graphs, bonds = ours.dataset.graphs, int(table("raw/num-edge-list")[-1])
    assert ours.dataset.x_kinds + ours.dataset.edge_attr_kinds == ("code",) * 12
    assert np.array_equal(graphs.x, table("raw/node-feat"))
    assert np.array_equal(ours.dataset.y, table("raw/graph-label"))
    assert sizes(ours.folds[0]) == parts
    assert set(ours.folds[0].test) == set(table("split/scaffold/test"))
    last = np.hstack([table("raw/edge"), table("raw/edge-feat")])[-bonds:]
    found = np.hstack([graphs.edges.T, graphs.edge_attr])[graphs.edge_ptr[-2] :]
    assert sorted(found.tolist()) == sorted([*last.tolist(), *last[:, [1, 0, 2, 3, 4]].tolist()])


def test_files_may_be_compressed_anew_but_not_edited(load, real_data, tmp_path):
    case, labels = (
        load_benchmark("ogbg-molesol"),
        copied(real_data, "ogbg_molesol", tmp_path) / "raw/graph-label.csv.gz",
    )
    text = gzip.decompress(labels.read_bytes())
    labels.write_bytes(gzip.compress(text, 1))
    assert prepare(case, tmp_path).data_digest == load("ogbg-molesol").data_digest
    labels.write_bytes(gzip.compress(text.removeprefix(b"-")))
    with pytest.raises(InputError, match=r"has the sizes of ogbg-molesol, but other.*--ogb FOLDER"):
        prepare(case, tmp_path)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("minesweeper", "minesweeper/raw/minesweeper.npz"),
        ("imdb-movies", "IMDB/raw/adjM.npz"),
        ("imdb-movies", "IMDB/raw/labels.npy"),
        ("ogbg-molesol", "ogbg_molesol/raw/edge.csv.gz"),
    ],
)
def test_a_cut_file_is_refused(real_data, tmp_path, name, file):
    copied(real_data, file.split("/")[0], tmp_path)
    (tmp_path / file).write_bytes((real_data / file).read_bytes()[:999])
    with pytest.raises(InputError, match="Replace the files with a fresh copy"):
        prepare(load_benchmark(name), tmp_path)


@pytest.mark.slow
def test_mnist_75_and_its_subset(load):
    whole, subset = load("mnist-75"), load("mnist-75-10k")
    assert sizes(whole.folds[0]) == [55_000, 5_000, 10_000]
    assert whole.dataset.graphs.edge_counts.mean() == pytest.approx(1393, rel=0.01)
    assert sum(sizes(subset.folds[0])) == len(subset.dataset.graphs) == 10_000
