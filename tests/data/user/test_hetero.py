import numpy as np
import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

from gnnbench.data.prepare import prepare
from gnnbench.data.user.memory import from_pyg
from gnnbench.errors import InputError
from gnnbench.planning.evaluator import Evaluator
from gnnbench.spec.catalog import load_benchmark

BOOKS = torch.arange(60)
SPLIT = {"train": BOOKS[:30], "valid": BOOKS[30:45], "test": BOOKS[45:]}


def library(both_ways=True, **changes):
    """Twenty authors come first, then sixty labelled books, then thirty readers without features."""
    rng, data = np.random.default_rng(0), HeteroData()
    data["author"].x = torch.tensor(1950 + 30 * (np.arange(20) % 2) + rng.random(20))[:, None].float()
    data["book"].x, data["book"].y = torch.tensor(rng.normal(size=(60, 2))).float(), BOOKS % 2
    data["reader"].num_nodes = 30
    data["author", "wrote", "book"].edge_index = torch.stack([BOOKS % 20, BOOKS])
    data["reader", "read", "book"].edge_index = torch.tensor(np.argwhere(rng.random((30, 60)) < 0.1).T)
    for name, value in changes.items():
        store, key = name.split("_", 1)
        setattr(data[store], key, value)
    return ToUndirected()(data) if both_ways else data


def prepared(data):
    return prepare(data.benchmark, None, data.dataset)


def test_the_kinds_become_one_graph_as_pyg_numbers_it(tmp_path, capsys):
    data = from_pyg(typed := library(), split=SPLIT)
    result, theirs = prepared(data), typed.to_homogeneous()
    graphs, order = result.dataset.graphs, np.lexsort(theirs.edge_index.numpy())
    assert np.array_equal(graphs.edges, theirs.edge_index[:, order])
    assert np.array_equal(graphs.edge_type, theirs.edge_type[order])
    assert np.array_equal(graphs.node_type, theirs.node_type)
    assert np.array_equal(result.dataset.y, theirs.y)
    assert result.folds[0].test.tolist() == list(range(65, 80))
    assert np.array_equal(data.dataset.graphs.x[20:80, 1:], np.c_[typed["book"].x, [[0, 1, 0]] * 60])
    assert result.dataset.feature_set.startswith("one-hot degree")
    assert "node_type: 0 = author, 1 = book, 2 = reader" in capsys.readouterr().err
    saved = prepare(load_benchmark(data.save(tmp_path / "mine.yaml")), None)
    assert (saved.data_digest, saved.split_digests) == (result.data_digest, result.split_digests)
    assert "y" in typed["book"] and "x" in typed["author"]


def test_the_features_of_an_unlabelled_kind_are_standardised_on_all_nodes():
    years = library()["author"].x
    for x in (years, years * 100 - 7):
        evaluator = Evaluator(prepared(from_pyg(library(author_x=x))))
        shift, factor = evaluator.task.fit(evaluator.split(0, "final").train).scalers["x"]
        column = ((evaluator.problem.graphs.x - shift) * factor)[:, evaluator.problem.continuous][:, 0]
        assert (column.mean(), column.std()) == pytest.approx((0, 1), abs=1e-3)


@pytest.mark.parametrize("form", ["masks", "indices", "ogb"])
def test_a_split_counts_within_the_labelled_kind(form):
    given = {
        "masks": {f"book_{part.removesuffix('id')}_mask": torch.isin(BOOKS, ids) for part, ids in SPLIT.items()},
        "indices": {f"book_{part}_idx": ids for part, ids in SPLIT.items()},
    }
    split = {part: {"book": ids} for part, ids in SPLIT.items()} if form == "ogb" else None
    [fold] = prepared(from_pyg(library(**given.get(form, {})), split=split)).folds
    assert [part.tolist() for part in vars(fold).values()] == [(ids + 20).tolist() for ids in SPLIT.values()]


def test_further_attributes_are_asked_about_and_may_be_the_label():
    data = library(author_age=torch.arange(20.0))
    with pytest.raises(InputError, match=r"has 'author_age'.*`features=\['x', 'author_age'\]`"):
        from_pyg(data)
    assert from_pyg(data, features=["x", "author_age"]).dataset.graphs.x.shape == (110, 7)
    y = from_pyg(data, label="author_age", ignore=["book_y", "author_x"]).dataset.y
    np.testing.assert_array_equal(y, [*range(20), *[np.nan] * 90])


def test_the_edges_of_each_relation_keep_their_features():
    data = library(both_ways=False, wrote_edge_attr=BOOKS[:, None] / 8)
    graphs = from_pyg(data).dataset.graphs
    assert graphs.edge_attr[graphs.edge_type == 0, 0].tolist() == (BOOKS / 8).tolist()
    assert set(graphs.edge_attr[graphs.edge_type == 1, 0]) == {29 / 8}


def test_a_link_task_takes_one_relation_with_or_without_its_reverse():
    results = [
        prepared(from_pyg(library(both_ways), ignore=["book_y", "author_wrote_book", *reverse]))
        for both_ways, reverse in [(True, ["book_rev_wrote_author"]), (False, [])]
    ]
    assert results[0].data_digest == results[1].data_digest
    assert results[0].dataset.feature_set.startswith("64 fixed random")
    kinds, test = results[0].dataset.graphs.node_type, results[0].folds[0].test
    assert {tuple(pair) for pair in kinds[np.vstack([test.positive, test.negative])]} == {(1, 2)}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (library(), {"task": "link"}, "several relations"),
        (library(), {"label": "book"}, "Did you mean 'book_[xy]'"),
        ([library(), library()], {}, "Only a single HeteroData"),
        (library(author_y=BOOKS[:20] % 3), {}, r"labels on 2 kinds.*`ignore=\['book_y'\]`"),
        (library(False, book_y=None, author_y=BOOKS[:20] % 3), {"folds": 2}, "No edge leads to the labelled kind"),
        (library(False, reader_num_nodes=None), {}, r"Set data\['reader'\].num_nodes"),
        (library(False, reader_num_nodes=9), {}, "'reader_read_book'.*below 9 and 60"),
        (library(book_y=BOOKS[:9]), {}, "'book_y' should be a vector or matrix of 60 rows"),
        (library(author_x=BOOKS[:20, None]), {}, r"'author_x' holds integers.*`codes=False`"),
        (library(book_x=BOOKS[:, None] % 2 * 1.0), {}, "alone tells the label"),
        (RandomLinkSplit(edge_types=("reader", "read", "book"))(library(False))[0], {}, "Give the unsplit graph"),
    ],
)
def test_faults_are_named(data, options, message):
    with pytest.raises(InputError, match=message):
        from_pyg(data, **options)


def test_nodes_are_named_by_their_kind():
    names = from_pyg(library(), split=SPLIT).dataset.node_names
    assert names[[0, 20, 79, 80]].tolist() == ["author:0", "book:0", "book:59", "reader:0"]


def test_other_kinds_get_the_median_of_the_known_values():
    data = from_pyg(library(author_x=torch.tensor([1.0, 2, 7, *[np.nan] * 17])[:, None]), split=SPLIT)
    assert data.dataset.cleaned["missing feature values"] == 17
    assert set(data.dataset.graphs.x[20:, 0]) == {2}


def test_the_labelled_kind_is_split_by_its_dictionary_or_by_its_times():
    of_graph = library()
    of_graph.split_idx = {part: {"book": ids} for part, ids in SPLIT.items()}
    for data in (library(book_split=SPLIT), of_graph):
        assert prepared(from_pyg(data)).folds[0].test.tolist() == list(range(65, 80))
    by_time = from_pyg(library(book_year=2020 - BOOKS), time="book_year")
    assert prepared(by_time).folds[0].test.tolist() == list(range(20, 26))
