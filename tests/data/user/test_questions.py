"""Tables that can be read in two ways stop with a question, and each answer gives its reading."""

import gzip
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.io import mmwrite
from scipy.sparse import coo_array

from gnnbench.data.prepare import prepare
from gnnbench.data.user.memory import from_frames
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark

ROWS = np.arange(40)
RING = nx.circulant_graph(40, [1, 2, 7])
EDGES = nx.to_pandas_edgelist(RING)
NODES = pd.DataFrame({"id": ROWS, "label": ROWS % 2, "size": ROWS % 7 * 500 + 237.72})
LOANS = pd.DataFrame({"readerId": ROWS % 20 + 1, "bookId": (ROWS * 7 + ROWS // 20) % 30 + 1})


def lines(pattern):
    return "".join(pattern.format(*edge) + "\n" for edge in RING.edges)


def size(result):
    return len(result.dataset.graphs.x), result.dataset.graphs.edges.shape[1]


def test_overlapping_ids_under_unlike_names(new):
    with pytest.raises(InputError, match=r"both column 'readerId' and column 'bookId'.* --bipartite.* --no-bipartite"):
        new(edges=LOANS)
    with pytest.raises(InputError, match=r"`bipartite=True`.*`bipartite=False`"):
        from_frames(LOANS)
    two = new("--bipartite", edges=LOANS)
    assert size(two) == (20 + LOANS["bookId"].nunique(), 80)
    assert {"readerId:1", "bookId:1"} <= {*two.dataset.node_names}
    assert size(new("--no-bipartite", edges=LOANS))[0] == len(np.unique(LOANS))
    assert new(edges=LOANS.astype(str).radd(["r", "b"])).data_digest == two.data_digest
    LOANS.to_csv("edges.csv", index=False)
    Path("new.yaml").write_text(Path("new.yaml").read_text().replace("bipartite: true", ""))
    with pytest.raises(InputError, match=r"`bipartite: true`.*`bipartite: false`"):
        prepare(load_benchmark("new.yaml"), None)


@pytest.mark.parametrize("names", ["from,to", "node_1,node_2", "u,v", "proteinA,proteinB", "src_user,dst_user", "0,1"])
def test_a_pair_of_names_is_one_kind_of_node(names):
    graphs = from_frames(EDGES.set_axis(names.split(","), axis=1)).dataset.graphs
    assert (len(graphs.x), graphs.node_type) == (40, None)


WRITERS = {
    "g.sif": lambda file: file.write_text(lines("p{}\tbinds\tp{}")),
    "neo4j.csv": lambda file: file.write_text(":START_ID,year:int,:END_ID,:TYPE\n" + lines("{0},200{0},{1},MET")),
    "g.txt.gz": lambda file: file.write_bytes(gzip.compress(lines("{} {}").encode())),
    "ratings.dat": lambda file: file.write_text(lines("{}::{}")),
    "aligned.txt": lambda file: file.write_text(lines("{:4} {:4}")),
    "spaced.txt": lambda file: file.write_text("# A ring\n" + lines("{}  {}")),
    "g.graphml": lambda file: nx.write_graphml(RING, file),
    "g.graphml.gz": lambda file: nx.write_graphml(RING, file),
    "g.gml": lambda file: nx.write_gml(RING, file),
    "g.gexf": lambda file: nx.write_gexf(RING, file),
    "g.mtx": lambda file: mmwrite(file, nx.to_scipy_sparse_array(RING), field="pattern", symmetry="symmetric"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_graph_and_a_damaged_file_is_named(new, name):
    WRITERS[name](file := Path(name))
    assert new(f"--edges {name}").data_digest == new(edges=EDGES).data_digest
    file.write_bytes(b"\xff" + file.read_bytes()[:90])
    with pytest.raises(InputError, match=name):
        new(f"--edges {name}")


@pytest.mark.parametrize("kind", ["graphml", "gml", "gexf"])
def test_a_graph_file_brings_its_attributes_and_isolated_nodes(new, kind):
    edges, graph = EDGES[EDGES["target"] != 39].assign(weight=lambda frame: frame["source"] + 0.5), nx.Graph()
    graph.add_nodes_from((int(row), {"club": int(row % 2), "size": float(NODES["size"][row])}) for row in ROWS)
    graph.add_weighted_edges_from(edges.itertuples(index=False))
    getattr(nx, f"write_{kind}")(graph, f"g.{kind}")
    assert new(f"--edges g.{kind} --label club").data_digest == new(edges=edges, nodes=NODES).data_digest


def test_an_oblong_matrix_has_two_kinds_of_node(new):
    mmwrite("g.mtx", coo_array((ROWS + 1.0, tuple(LOANS.to_numpy().T - 1)), shape=(20, 30)))
    graphs = new("--edges g.mtx").dataset.graphs
    assert (len(graphs.x), graphs.edge_weight.sum()) == (50, 2 * (ROWS + 1).sum())
    assert (graphs.node_type[graphs.edges].sum(axis=0) == 1).all()


@pytest.mark.parametrize(
    ("text", "question", "answer"),
    [
        ("40 120\n" + lines("{} {}"), "line 1 could count the nodes and the edges, or be an edge", "--header"),
        (lines("p{}\tbinds\tp{}"), "could end in column 2 or in column 3", "--target 3"),
        (lines("{0} {1} {0}.5"), "column 3 could hold the edges' weights, their features", "--weight 3"),
        ("from,to,amount\n" + lines("{0},{1},{1}"), "`--edge-features amount` or `--ignore amount`", "--ignore amount"),
    ],
)
def test_lines_and_columns_that_may_be_no_edges(new, text, question, answer):
    Path("g.txt").write_text(text)
    with pytest.raises(InputError, match=question):
        new("--edges g.txt")
    assert size(new(f"--edges g.txt {answer}")) == (40, 240)


@pytest.mark.parametrize("named", [False, True])
def test_a_matrix_is_no_list_of_edges(new, named):
    nx.to_pandas_adjacency(RING, dtype=int).to_csv("g.csv", index=named, header=named)
    with pytest.raises(InputError, match="could be a matrix"):
        new("--edges g.csv")


@pytest.mark.parametrize("form", [list, lambda row: str(row.tolist()), str])
def test_a_column_of_vectors_is_several_features(new, form):
    vectors = np.random.default_rng(0).integers(9, size=(40, 4)) / 2
    NODES.drop(columns="size").assign(vec=list(map(form, vectors))).to_parquet("nodes.parquet")
    assert new("--nodes nodes.parquet", edges=EDGES).dataset.graphs.x.tolist() == vectors.tolist()


@pytest.mark.parametrize("labels", [["fraud", "fine", "unknown"], [1, 0, -1]])
def test_a_label_that_may_mean_no_label(new, labels):
    files = {"edges": EDGES, "nodes": NODES.assign(label=np.array(labels)[ROWS % 3])}
    with pytest.raises(InputError, match=f"line 4: .*`--unlabelled {labels[2]}`.*`--unlabelled ''`"):
        new(**files)
    assert new(f"--unlabelled={labels[2]}", **files).dataset.y[:3].tolist() == [1, 0, -1]
    assert len(new("--unlabelled ''", **files).dataset.class_names) == 3


def test_a_scale_of_whole_numbers_is_classes(new):
    assert new(edges=EDGES, nodes=NODES.assign(label=ROWS % 5 - 2)).dataset.class_names == ("-2", "-1", "0", "1", "2")


def test_a_category_in_another_letter_case(new):
    files = {"edges": EDGES, "nodes": NODES.assign(size=np.array(["Co", "CO", "N"])[ROWS % 3])}
    with pytest.raises(InputError, match=r"line 3: 'CO' .* nearly the category 'Co'.*`--categorical size`"):
        new(**files)
    assert new("--categorical size", **files).dataset.graphs.x.shape == (40, 3)


def test_a_category_with_many_levels_is_not_dropped_unasked():
    nodes = pd.DataFrame({"label": np.arange(900) % 7 % 2, "town": [f"t{row % 300}" for row in range(900)]})
    with pytest.raises(InputError, match="300 different values, which could be categories or mere names"):
        from_frames(EDGES, nodes)
    assert from_frames(EDGES, nodes, categorical="town").dataset.graphs.x.shape == (900, 300)


def test_the_right_id_column_is_suggested(new):
    files = {"edges": EDGES, "nodes": NODES.assign(id=ROWS * 3 + 500, new_id=ROWS)}
    with pytest.raises(InputError, match="`--id new_id`"):
        new(**files)
    assert size(new("--id new_id", **files)) == (40, 240)


@pytest.mark.parametrize(("between", "mark"), [",.", ".,", " ,", "\u202f,", "'."])
@pytest.mark.parametrize("separator", ",;")
def test_numbers_with_thousands(new, between, mark, separator):
    spelt = [f"{value:,.2f}".translate({ord(","): between, ord("."): mark}) for value in NODES["size"]]
    NODES.assign(size=spelt).to_csv("spelt.csv", index=False, sep=separator)
    assert new("--nodes spelt.csv", edges=EDGES).data_digest == new(edges=EDGES, nodes=NODES).data_digest


def test_another_columns_decimal_mark_settles_whole_thousands(new):
    nodes = NODES.assign(count=ROWS % 9 * 700 + 1)
    spelt = nodes.assign(count=nodes["count"].map("{:,}".format))
    assert new(edges=EDGES, nodes=spelt).data_digest == new(edges=EDGES, nodes=nodes).data_digest
    with pytest.raises(InputError, match=r"'1,401' .* --decimal"):
        new(edges=EDGES, nodes=spelt.drop(columns="size"))


def test_a_benchmark_file_may_have_capitals_and_empty_keys(new):
    clean = new(edges=EDGES, nodes=NODES).benchmark
    text = Path("new.yaml").read_text()
    for word in ("node", "tables", "accuracy", "cv", "standard"):
        text = text.replace(f": {word}\n", f": {word.upper()}\n")
    Path("new.yaml").write_text(text + "description:\nrecipes:\n")
    assert "task: NODE" in text and load_benchmark("new.yaml") == clean


def weights(*rows, **options):
    """Return the weights of the edges that leave node 0, when these rows stand beside a chain of other edges."""
    chain = [(row, row + 1, 1.0) for row in range(5, 39)]
    edges = pd.DataFrame([*rows, *chain], columns=["source", "target", "weight"])
    graphs = from_frames(edges, NODES, **options).dataset.graphs
    return graphs.edge_weight[graphs.edges[0] == 0].tolist()


@pytest.mark.parametrize("task", ["node", "link"])
def test_weights_are_positive(task, capsys):
    assert weights((0, 1, 0), (0, 2, 3), task=task) == [3]
    assert "edges of weight 0 dropped (1)" in capsys.readouterr().err
    assert weights((0, 1, 1e-60), task=task)[0] > 0
    with pytest.raises(InputError, match=r"iloc\[0\].*`negative_weights='drop'` or `negative_weights='absolute'`"):
        weights((0, 1, -2), task=task)
    answers = [weights((0, 1, -2), (0, 2, 3), task=task, negative_weights=answer) for answer in ("drop", "absolute")]
    assert answers == [[3], [2, 3]]


def test_a_repeated_edge_with_another_weight():
    rows = (0, 1, 2), (0, 1, 6), (0, 1, 1)
    with pytest.raises(InputError, match=r"iloc\[1\] repeats an edge with other values.*`repeats='sum'`"):
        weights(*rows)
    assert [weights(*rows, repeats=rule) for rule in ("sum", "mean", "max", "first")] == [[9], [3], [6], [2]]
    assert weights((0, 1, 2), (0, 1, 2)) == [2]


def test_edge_columns_become_features_on_request(new):
    edges = EDGES.assign(weight=EDGES["source"] - 9.5, kind=np.array(["a", "b"])[EDGES["target"] % 2])
    dataset = new("--edge-features weight,kind", edges=edges, nodes=NODES).dataset
    assert (dataset.edge_attr_kinds, dataset.graphs.edge_weight) == (("continuous", "binary", "binary"), None)
    assert dataset.graphs.edge_attr[:, 0].min() == -9.5


def purchases(users=1000, items=50, rows=5000):
    return np.random.default_rng(0).integers([users, items], size=(rows, 2))


@pytest.mark.parametrize("header", ["", "source target"])
@pytest.mark.parametrize(
    "pairs", [purchases(), purchases(943, 1682, 9000) + 1, purchases(30, 5000, 1500), purchases(300, 290, 3000)]
)
def test_two_columns_that_count_their_own_nodes(new, header, pairs):
    np.savetxt("g.txt", pairs, "%d", header=header, comments="")
    with pytest.raises(InputError, match=r"is in both .* --bipartite.* --no-bipartite"):
        new("--edges g.txt")
    assert size(new("--edges g.txt --folds 2 --bipartite"))[0] == sum(len(set(ids)) for ids in pairs.T)
    assert size(new("--edges g.txt --folds 2 --no-bipartite"))[0] == len(np.unique(pairs))


@pytest.mark.parametrize("header", ["", "user film"])
@pytest.mark.parametrize("listed", [1000, 50])
def test_a_table_of_one_kind_of_node_does_not_merge_the_two(new, header, listed):
    np.savetxt("g.txt", purchases(), "%d", header=header, comments="")
    nodes = pd.DataFrame({"id": range(listed), "age": np.arange(listed) % 7})
    with pytest.raises(InputError, match=r"may each count their own nodes.* --bipartite and name.* --no-bipartite"):
        new("--edges g.txt --task link", nodes=nodes)
    if listed == 1000:
        assert size(new("--edges g.txt --task link --folds 2 --no-bipartite", nodes=nodes))[0] == 1000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines("{} {} 1\t1082040961"), "line 1: '0 39 1' in column 1 could be one id or several columns"),
        (lines("{},{}") + "7,\\N\n", "line 121: .* could be a missing id"),
    ],
)
def test_what_is_no_id_becomes_no_node(new, text, message):
    Path("g.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        new("--edges g.txt")


def test_names_with_colons_stay_whole(new):
    Path("g.csv").write_text(text := "source,target\n" + lines("Gene::{},Gene::{}"))
    assert "Gene::7" in new("--edges g.csv").dataset.node_names
    Path("g.csv").write_text(text + "Gene::1,Gene::2,3\n")
    with pytest.raises(InputError, match="line 122: expected 2 values"):
        new("--edges g.csv")


@pytest.mark.parametrize("answer", ["--repeats sum", "--negative-weights drop", "--unlabelled 1.0"])
def test_an_answer_that_would_change_nothing_is_refused(new, answer):
    with pytest.raises(InputError, match=answer.split()[0]):
        new(answer, edges=EDGES, nodes=NODES)


ORDINARY = {
    "binary tree": nx.balanced_tree(2, 8),
    "managers": nx.relabel_nodes(nx.balanced_tree(6, 3, nx.DiGraph), {number: 42 - number for number in range(43)}),
    "tree with shortcuts": nx.compose(nx.balanced_tree(2, 8), nx.gnm_random_graph(511, 30, seed=0)),
    "hubs": nx.barabasi_albert_graph(1000, 3, seed=0),
    "followed hubs": nx.DiGraph([(fan, hub) for fan, hub in purchases(300, 40, 9000).tolist() if fan != hub]),
    "citations": nx.DiGraph([*purchases(900, 300, 2000).tolist(), *nx.cycle_graph(80).to_directed().edges]),
    "web": nx.DiGraph(nx.scale_free_graph(1000, seed=0)),
    "upper triangle": nx.gnm_random_graph(500, 2000, seed=0),
    "sparse": nx.gnm_random_graph(2000, 1500, seed=0),
}


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("step", [1, -1])
def test_ordinary_edge_lists_meet_no_question(name, step):
    pairs = np.array(ORDINARY[name].edges)[:, ::step]
    assert len(from_frames(pd.DataFrame(pairs), folds=2).dataset.graphs.x) == len(np.unique(pairs))


@pytest.mark.parametrize("strays", [1, 100])
@pytest.mark.parametrize("mixed", [False, True])
def test_a_few_links_within_a_side(strays, mixed):
    pairs = np.r_[purchases() + np.array([0, 1000]), [(1000 + row % 40, 1049 - row // 40) for row in range(strays)]]
    pairs = np.random.default_rng(0).permuted(pairs, axis=1) if mixed else pairs
    edges, nodes = pd.DataFrame(pairs), pd.DataFrame({"id": range(1050), "role": np.arange(1050) // 1000})
    with pytest.raises(InputError, match=rf"iloc\[5000\]: all but {strays} of .*`node_type`.*`bipartite=False`"):
        from_frames(edges)
    assert from_frames(edges, bipartite=False, folds=2).dataset.graphs.node_type is None
    assert from_frames(edges, nodes, task="link", node_type="role", folds=2).dataset.graphs.node_type.sum() == 50


def test_a_column_that_is_added_to_the_file_later_is_scaled(new):
    new("--features flag", edges=EDGES, nodes=NODES.assign(flag=ROWS % 3 // 2))
    Path("new.yaml").write_text(Path("new.yaml").read_text().replace("[flag]", "[flag, size]"))
    assert prepare(load_benchmark("new.yaml"), None).dataset.feature_set.endswith("standardised")


@pytest.mark.parametrize("delimiter", " ,\t")
def test_networkx_attributes_are_not_lost(new, delimiter):
    nx.write_edgelist(club := nx.karate_club_graph(), "g.txt", delimiter=delimiter)
    with pytest.raises(InputError, match=r"line 1: .*write_weighted_edgelist"):
        new("--edges g.txt")
    nx.write_weighted_edgelist(club, "g.txt", delimiter=delimiter)
    assert new("--edges g.txt --weight 3").dataset.graphs.edge_weight.sum() == 2 * club.size("weight")
    nx.write_edgelist(RING, "g.txt", delimiter=delimiter)
    assert size(new("--edges g.txt --no-header")) == (40, 240)


def test_the_positive_class_can_be_chosen(new):
    files = {"edges": EDGES, "nodes": NODES.assign(label=np.array(["fraud", "ok", ""])[ROWS % 3])}
    for dataset in (new("--positive fraud", **files).dataset, from_frames(**files, positive="fraud").dataset):
        assert (dataset.class_names, dataset.y[:3].tolist()) == (("ok", "fraud"), [1, 0, -1])
    assert new("--positive ok", **files).data_digest == new(**files).data_digest
    with pytest.raises(InputError, match="fraud"):
        new("--positive frau", **files)
    with pytest.raises(InputError, match="one of two classes"):
        new("--positive 1", edges=EDGES)


@pytest.mark.parametrize("slip", ["\uff112", "\u0661\u0662", "1\u200b2", "\ufeff12"])
@pytest.mark.parametrize("prefix", ["", "p"])
def test_an_id_that_only_looks_like_another(new, prefix, slip):
    edges = prefix + EDGES.astype(str)
    edges.loc[(edges["source"] == f"{prefix}12").idxmax(), "source"] = prefix + slip
    with pytest.raises(InputError, match=rf"looks like the id '{prefix}12'.*--nodes"):
        new(edges=edges)
    assert size(new("--task link", edges=edges, nodes=pd.DataFrame({"id": np.unique(edges)})))[0] == 41


def test_a_graph_id_that_only_looks_like_another(new):
    edges = pd.DataFrame({"graph": (ROWS // 2).astype(str), "source": 0, "target": ROWS + 1, "label": ROWS // 2 % 2})
    edges.loc[3, "graph"] = "\uff11"
    with pytest.raises(InputError, match=r"line 5.*looks like the id '1'.*--graphs"):
        new("--graph graph", edges=edges)


def test_ids_in_another_script_meet_no_question(new):
    assert size(new(edges=EDGES.map(lambda node: f"点{chr(0xFF21 + node)}"))) == (40, 240)


@pytest.mark.parametrize(
    ("id", "rest"), [("-", ""), ("-", "-"), ("[-]", ""), ("\u2014", ""), ("n/a", "-"), ("unit", "")]
)
def test_a_row_of_units(new, id, rest):
    def with_units(frame, row):
        return pd.concat([pd.DataFrame([row], columns=frame.columns), frame])

    graphs = pd.DataFrame({"graph": ROWS, "label": ROWS / 7})
    edges = pd.DataFrame({"graph": ROWS, "source": 0, "target": 1})
    with pytest.raises(InputError, match=r"graphs.csv, line 2.*row of units"):
        new("--no-grouped", edges=edges, graphs=with_units(graphs, [id, rest]))
    with pytest.raises(InputError, match=r"nodes.csv, line 2.*row of units"):
        new(edges=EDGES, nodes=with_units(NODES, [id, rest, rest]))
    with pytest.raises(InputError, match=r"edges.csv, line 2.*row of units"):
        new(edges=with_units("p" + EDGES.astype(str), [id, id]))


def test_a_node_may_be_called_like_a_gap(new):
    nodes = pd.concat([NODES, pd.DataFrame({"id": ["NA", "?"], "label": 1, "size": 3.0})]).replace({"id": {0: "-"}})
    assert size(new(edges=EDGES.replace(0, "-"), nodes=nodes)) == (42, 240)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y-%m-%dT%H:%M:%SZ", "%b %d, %Y", "%d-%b-%y", "%Y-%m"),
        *("%H:%M", "%a %b %d %H:%M:%S +0000 %Y"),
    ],
)
def test_dates_are_not_taken_for_categories(new, form):
    nodes = NODES.assign(joined=pd.date_range("2020-01-05", periods=5, freq="1001h")[ROWS % 5].strftime(form))
    for line in ("", "--features size,joined"):
        with pytest.raises(InputError, match=r"'joined' holds dates.*`--categorical joined` or `--ignore joined`"):
            new(line, edges=EDGES, nodes=nodes)
    assert new("--categorical joined", edges=EDGES, nodes=nodes).dataset.graphs.x.shape == (40, 6)
    assert new("--ignore joined", edges=EDGES, nodes=nodes).data_digest == new(edges=EDGES, nodes=NODES).data_digest


@pytest.mark.parametrize("levels", [("May", "June", "July"), ("18-24", "25-34", "35-44"), ("MARCH1", "SEPT2", "DEC1")])
def test_categories_that_resemble_dates_meet_no_question(new, levels):
    assert new(edges=EDGES, nodes=NODES.assign(group=np.array(levels)[ROWS % 3])).dataset.graphs.x.shape == (40, 4)


@pytest.mark.parametrize("column", ["readerId", "bookId"])
def test_a_table_that_describes_one_kind_of_node(new, column):
    ids = np.unique(LOANS[column])[::-1]
    nodes = pd.DataFrame({column: ids, "size": ids * 2.5})
    result = new("--bipartite", edges=LOANS, nodes=nodes)
    dataset, names = result.dataset, result.dataset.node_names
    pairs = {frozenset(names[ends]) for ends in dataset.graphs.edges.T}
    assert pairs == {frozenset([f"readerId:{reader}", f"bookId:{book}"]) for reader, book in LOANS.to_numpy()}
    assert names[: len(ids)].tolist() == [f"{column}:{id}" for id in ids]
    median, others = np.quantile(ids * 2.5, 0.5, method="lower"), len(names) - len(ids)
    assert dataset.graphs.x[:, 64:].tolist() == [[id * 2.5, 0] for id in ids] + [[median, 1]] * others
    assert (np.diff(dataset.graphs.node_type[result.folds[0].test.negative]) != 0).all()

    prefixes = {"readerId": "r", "bookId": "b"}
    edges = LOANS.astype(str).radd(list(prefixes.values()))
    nodes = pd.DataFrame({"id": [f"{prefixes[column]}{id}" for id in ids], "size": ids * 2.5})
    with pytest.raises(InputError, match="one of two kinds of node, pass --bipartite"):
        new("--task link", edges=edges, nodes=nodes)
    assert new("--bipartite", edges=edges, nodes=nodes).data_digest == result.data_digest
    with pytest.raises(InputError, match="is not listed"):
        new("--bipartite", edges=edges, nodes=nodes[1:])


def test_a_table_of_one_kind_must_say_whose_ids_it_holds(new):
    with pytest.raises(InputError, match="ids of its own"):
        new("--bipartite", edges=LOANS, nodes=pd.DataFrame({"id": ROWS, "size": ROWS % 7}))


def test_the_degree_in_a_table_of_one_kind(new):
    edges = pd.DataFrame([(f"r{n}", f"b{book}") for book in range(30) for n in range(1 + book % 7)], columns=["r", "b"])
    with pytest.raises(InputError, match="'loans' follows the nodes' degree"):
        new("--bipartite", edges=edges, nodes=edges.groupby("b").size().reset_index(name="loans"))


@pytest.mark.parametrize("column", ["bookId", "book_id"])
@pytest.mark.parametrize("step", [1, 3])
def test_a_table_of_books_that_lists_every_readers_id_too(new, column, step):
    pairs = np.random.default_rng(0).integers(1, 41, size=(400, 2)) * [1, step]
    edges = pd.DataFrame(pairs, columns=["readerId", "bookId"])
    nodes = pd.DataFrame({column: np.arange(1, 121), "size": np.arange(120) % 7})
    with pytest.raises(InputError, match=r"may each count their own nodes.*--bipartite.*--no-bipartite"):
        new("--task link", edges=edges, nodes=nodes)
    assert size(new("--task link --bipartite", edges=edges, nodes=nodes))[0] == 160
    assert size(new("--task link --no-bipartite", edges=edges, nodes=nodes))[0] == 120


def test_a_table_of_users_and_their_friends_meets_no_question(new):
    edges = EDGES.set_axis(["user", "friend"], axis=1)
    assert size(new(edges=edges, nodes=NODES.rename(columns={"id": "user"}))) == (40, 240)


@pytest.mark.parametrize("id", ["Grand Total", "Subtotal", "Total:", "Average", "mean"])
def test_a_last_row_that_sums_up_the_others(new, id):
    graphs = pd.DataFrame({"graph": [*ROWS, id], "label": np.arange(41) / 7})
    with pytest.raises(InputError, match=r"graphs.csv, line 42.*row of totals"):
        new("--no-grouped", edges=pd.DataFrame({"graph": ROWS, "source": 0, "target": 1}), graphs=graphs)
    row = pd.DataFrame({"id": [id], "label": 1, "size": 3.5})
    with pytest.raises(InputError, match=r"nodes.csv, line 42.*row of totals"):
        new(edges=EDGES, nodes=pd.concat([NODES, row]))
    assert size(new(edges=EDGES, nodes=pd.concat([row, NODES]))) == (41, 240)


@pytest.mark.parametrize("drop", [True, False])
def test_an_index_that_is_named_like_one_end(new, drop, tmp_path):
    ids = np.unique(LOANS["bookId"])[::-1]
    books = pd.DataFrame({"bookId": ids, "size": ids * 2.5})
    data = from_frames(LOANS, books.set_index("bookId", drop=drop), task="link", bipartite=True)
    saved = prepare(load_benchmark(data.save(tmp_path / "saved.yaml")), None)
    assert saved.data_digest == new("--bipartite", edges=LOANS, nodes=books).data_digest


def test_a_table_of_books_never_describes_the_readers(new):
    books = pd.DataFrame({"bookId": ROWS + 1, "size": ROWS % 7})
    with pytest.raises(InputError, match=r"'1.0' in column 'bookId' is not listed"):
        new("--bipartite", edges=LOANS.astype({"bookId": float}), nodes=books)
    with pytest.raises(InputError, match="--id bookId"):
        new(
            "--bipartite",
            edges=LOANS,
            nodes=pd.concat([("t" + books["bookId"].astype(str)).rename("title"), books], axis=1),
        )
