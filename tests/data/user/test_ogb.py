import gzip
from pathlib import Path

import numpy as np
import pytest

from gnnbench.data.serialize import content_digest
from gnnbench.data.user.ogb_folder import OgbFolder
from gnnbench.errors import InputError

GRAPHS = {
    "raw/num-node-list": "3\n1\n2\n2\n",
    "raw/num-edge-list": "2\n0\n1\n1\n",
    "raw/edge": "0,1\n1,2\n1,0\n0,1\n",
    "raw/node-feat": "".join(f"{n % 3},{n % 2}\n" for n in range(8)),
    "raw/edge-feat": "0\n1\n2\n3\n",
    "raw/graph-label": "0\n1\n1\n0\n",
    "split/scaffold/train": "3\n1\n",
    "split/scaffold/valid": "0\n",
    "split/scaffold/test": "2\n",
}
NODES = GRAPHS | {"raw/num-node-list": "4\n", "raw/num-edge-list": "4\n", "raw/graph-label": None}
NODES |= {"raw/node-feat": "0.5\n1\n2\n4\n", "raw/edge-feat": None, "raw/node-label": "0.0\n2.0\n1.0\n2.0\n"}


def write(folder, files, pack=False):
    for stem, text in files.items():
        if text is not None:
            (file := Path(folder, stem + ".csv" + ".gz" * pack)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(gzip.compress(text.encode()) if pack else text.encode())
    return folder


def read(folder, **options):
    source = OgbFolder(source="ogb-folder", path=folder, **options)
    return source.read(source.default_task(), None).dataset


def test_graphs_keep_their_codes_and_their_split(tmp_path):
    dataset = read(write(tmp_path, GRAPHS, pack=True))
    graphs = dataset.graphs
    assert (graphs.node_counts.tolist(), graphs.edge_counts.tolist()) == ([3, 1, 2, 2], [4, 0, 2, 2])
    assert graphs.edges.tolist() == [[1, 0, 2, 1, 1, 0, 1, 0], [0, 1, 1, 2, 0, 1, 0, 1]]
    assert graphs.edge_attr[:, 0].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert dataset.x_kinds + dataset.edge_attr_kinds == ("code",) * 3
    assert [part.tolist() for part in vars(dataset.given_folds[0]).values()] == [[1, 3], [0], [2]]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ", ") + "\n\n",
        lambda text: text.replace("\n", ",\n"),
        str.strip,
    ],
)
def test_files_as_people_save_them(tmp_path, saved):
    plain = write(tmp_path / "a", {stem: saved(text) for stem, text in GRAPHS.items()})
    assert content_digest(read(plain)) == content_digest(read(write(tmp_path / "b", GRAPHS, pack=True)))


@pytest.mark.parametrize(
    ("labels", "kind", "y"),
    [
        ("1.0,\n,0.0\n,\n0.0,1.0\n", "labels", [[1, np.nan], [np.nan, 0], [np.nan, np.nan], [0, 1]]),
        ("1.5,nan\n2,3\n4,5\n,\n", "numbers", [[1.5, np.nan], [2, 3], [4, 5], [np.nan, np.nan]]),
        ('2.0\n""\n\n5.0\n', "classes", [0, -1, -1, 1]),
        ("\n0\n1\n1\n\n", "classes", [-1, 0, 1, 1]),
        ("0.5\n1\n2\n\n", "numbers", [0.5, 1, 2, np.nan]),
    ],
)
def test_labels_with_gaps(tmp_path, labels, kind, y):
    dataset = read(write(tmp_path, GRAPHS | {"raw/graph-label": labels}))
    assert dataset.target_kind == kind
    np.testing.assert_array_equal(dataset.y, y)


def test_new_asks_about_further_files_and_splits_and_writes_the_answers(new):
    others = {"split/random/train": "0\n", "split/random/valid": "1\n", "split/random/test": "2\n3\n"}
    write("set", NODES | others | {"raw/node_year": "2017\n2018\n2019\n2019\n"})
    with pytest.raises(InputError, match=r"holds random, scaffold.*--split random"):
        new("--ogb set")
    with pytest.raises(InputError, match=r"has 'node_year'.*--ignore node_year"):
        new("--ogb set --split random")
    result = new("--ogb set --split random --ignore node_year")
    assert (result.benchmark.task, result.dataset.y.tolist()) == ("node", [0, 2, 1, 2])
    assert result.folds[0].test.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"raw/edge": None}, "There is no edge.csv.gz"),
        ({"raw/graph-label": None}, "link sets are not read"),
        ({"raw/num-node-dict": "1\n"}, "typed or very large"),
        ({"raw/edge": "0,1\n1,2\n4,5\n6,7\n"}, "row 3: there is no node 5"),
        ({"raw/edge": "0,1\n"}, "has 1 edges, and num-edge-list.csv counts 4"),
        ({"raw/edge": "0,1\n1,2\n1,-1\n0,1\n"}, "row 3: -1 is not a whole number"),
        ({"raw/num-edge-list": "4\n"}, "lists 4 graphs"),
        ({"raw/num-node-list": "3\n1\n2\n999999999\n"}, "the limit is"),
        ({"raw/node-feat": "1,2\n"}, "1 rows for 8 nodes"),
        ({"raw/graph-label": "0,1\n1\n1,0\n0,0\n"}, "same count of numbers"),
        ({"raw/graph-label": "label\n0\n1\n1\n0\n"}, "no header"),
        ({"split/scaffold/test": "4\n"}, "'test' lists 4, but the 4 items"),
        ({"split/scaffold/test-dev": "2\n"}, "has 'test-dev'"),
    ],
)
def test_faults_are_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, GRAPHS | changes))


def test_a_file_beside_its_compressed_copy_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"both edge\.csv and edge\.csv\.gz"):
        read(write(write(tmp_path, GRAPHS, pack=True), {"raw/edge": GRAPHS["raw/edge"]}))


def test_a_blank_column_of_labels_is_not_dropped(tmp_path):
    with pytest.raises(InputError, match="column 1, counted from 0, has no label"):
        read(write(tmp_path, GRAPHS | {"raw/graph-label": "0,,1\n1,,1\n1,,0\n0,,0\n"}))


def test_a_file_of_times_takes_the_place_of_the_split(new, tmp_path):
    folder = write(tmp_path / "ogb", NODES | {"raw/node_year": "2020\n2001\n2010\n2001\n"})
    (fold,) = new(f"--ogb {folder} --time node_year").folds
    assert [part.tolist() for part in vars(fold).values()] == [[1, 3], [2], [0]]
