import csv
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnbench.data.edges import global_edges
from gnnbench.data.serialize import content_digest
from gnnbench.data.user import limits
from gnnbench.data.user.table_files import TableFiles
from gnnbench.errors import InputError
from gnnbench.spec.catalog import as_yaml

NODES = "id,label,size,colour\n10,dög,1.5,red\n007,cat,-2,blue\n7,,,\nNA,cat,1200,red\n"
EDGES = "source,target\n10,007\n7,007\n007,7\n7,7\n10,007\n"


def read_in(folder, edges=EDGES, nodes=None, graphs=None, task=None, regression=None, **options):
    files = {
        name: text for name, text in {"edges": edges, "nodes": nodes, "graphs": graphs}.items() if text is not None
    }
    for name, text in files.items():
        (folder / f"{name}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    source = TableFiles(source="tables", **{name: folder / f"{name}.csv" for name in files}, **options)
    task = task or ("graph" if graphs else "node" if nodes else "link")
    reading = source.read(task, regression)
    assert_settled_options_read_the_same(source, reading, task, regression)
    return reading.dataset


def assert_settled_options_read_the_same(source, reading, task, regression):
    """Every table that a test reads is read again with the options that `gnnbench new` would write."""
    settled = source.model_copy(update=reading.settled)
    saved = yaml.safe_load(as_yaml(settled.model_dump(mode="json", exclude_defaults=True)))
    try:
        again = TableFiles.parse(saved).read(task, regression).dataset
    except InputError as error:
        pytest.fail(f"{saved}: {error}")
    assert content_digest(replace(again, cleaned={})) == content_digest(replace(reading.dataset, cleaned={})), saved


@pytest.fixture
def read(tmp_path):
    return lambda *files, **options: read_in(tmp_path, *files, **options)


def named_edges(dataset):
    return set(map(tuple, dataset.node_names[global_edges(dataset.graphs)].T))


def content(dataset):
    return content_digest(dataset.graphs, dataset.y), dataset.class_names


def test_ids_are_text_and_gaps_are_flagged(read):
    dataset = read(EDGES, NODES)
    assert dataset.node_names.tolist() == ["10", "007", "7", "NA"]
    assert named_edges(dataset) == {("10", "007"), ("007", "10"), ("7", "007"), ("007", "7")}
    assert (dataset.y.tolist(), dataset.class_names) == ([1, 0, -1, 0], ("cat", "dög"))
    assert dataset.graphs.x.tolist() == [[1.5, 0, 0, 1], [-2, 0, 1, 0], [1.5, 1, 0, 0], [1200, 0, 0, 1]]
    assert dataset.x_kinds == ("continuous", "binary", "binary", "binary")
    assert dataset.cleaned == {
        "self-loops dropped": 1,
        "repeated edges dropped": 1,
        "reverse edges added": 1,
        "missing feature values": 2,
    }


SAVED = {
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: "Title\r\r" + text.replace("\n", "\r"),
    "header case": lambda text: text.split("\n")[0].upper().replace(",", " , ") + text[text.index("\n") :],
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n  \n,\n"),
    "title": lambda text: f"Survey, March\nExported today\n\n{text}",
    "padded title": lambda text: "Survey" + "," * text.split("\n")[0].count(",") + f"\n{text}",
    "excel separator": lambda text: "sep=;\n" + text.replace(",", ";"),
    "spaces and quotes": lambda text: "".join('"' + row.replace(",", '", "') + '"\n' for row in text.splitlines()),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "pandas index": lambda text: "".join(f"{i - 1 if i else ''},{row}\n" for i, row in enumerate(text.splitlines())),
    "decomposed accents": lambda text: text.replace("ö", "o\u0308"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("columns", [{}, {"id": "id", "label": "label"}])
def test_files_as_people_save_them(read, save, columns):
    assert content(read(save(EDGES), save(NODES), **columns)) == content(read(EDGES, NODES))


def test_columns_by_number_without_a_header(read):
    edges, nodes = (text.split("\n", 1)[1] for text in (EDGES, NODES))
    assert content(read(edges, nodes, id=1, label="2")) == content(read(EDGES, NODES))


def test_a_value_with_a_usual_name_is_no_header(read):
    dataset = read("1,2\n", "1,hub,x\n2,node,y\n3,node,x\n", label=3)
    assert dataset.node_names.tolist() == ["1", "2", "3"]


@pytest.mark.parametrize(("first", "ids"), [([1, 1, 0], ["0", "1", "2"]), ([2, 0, 1], ["2", "0", "1"])])
def test_an_index_written_by_pandas_holds_the_ids_only_if_the_first_column_cannot(read, first, ids):
    nodes = pd.DataFrame({0: first, 1: [5, 6, 7], "label": [0, 1, 0]}).to_csv()
    assert read("0,1\n1,2\n", nodes).node_names.tolist() == ids


def test_a_number_to_ignore_means_the_nodes_column(read):
    dataset = read("10,007,x\n007,10,x\n", "id,size,label\n10,1,a\n007,2,b\n", ignore=[2])
    assert (dataset.graphs.x.shape, len(named_edges(dataset))) == ((2, 0), 2)


def test_parquet_equals_csv(read, tmp_path):
    for name, text in {"edges": EDGES, "nodes": NODES}.items():
        ids = dict.fromkeys(("id", "source", "target"), str)
        frame = pd.read_csv(io.StringIO(text), dtype=ids, keep_default_na=False, na_values=[""])
        frame.to_parquet(tmp_path / f"{name}.parquet")
    source = TableFiles(source="tables", edges="edges.parquet", nodes="nodes.parquet").anchored(tmp_path)
    assert content(source.read("node", None).dataset) == content(read(EDGES, NODES))


@pytest.mark.parametrize(
    ("text", "options", "edges"),
    [
        ("1,2\n2,3\n", {}, ["12", "23"]),
        ("paper,cites\n1,2\n2,3\n", {"bipartite": False}, ["12", "23"]),
        ("a,b\nb,c\n", {}, ["ab", "bc"]),
        ("a,b\nc,d\n", {"header": False}, ["ab", "cd"]),
        ("a,b\nc,d\n", {"header": True}, ["cd"]),
        ("source,target\nsource,a\nsource,target\n", {}, ["sourcea", "sourcetarget"]),
        ("kind,target,source\nx,1,2\n", {}, ["21"]),
        ("# A graph, directed\n# FromNodeId\tToNodeId\n1\t2\n", {}, ["12"]),
        ("% comment\n1 2\n2 3\n", {}, ["12", "23"]),
        ("#a,#b\n#b,#c\n", {}, ["#a#b", "#b#c"]),
    ],
)
def test_headers_of_edge_lists(read, text, options, edges):
    assert sorted(map("".join, named_edges(read(text, directed=True, **options)))) == edges


@pytest.mark.parametrize(
    ("labels", "y", "names"),
    [
        ("TRUE false NA True", [1, 0, -1, 1], ("false", "true")),
        ("10 9 -1 9.0", [2, 1, 0, 1], ("-1", "9", "10")),
        ("1 NA 0 nan", [1, -1, 0, -1], ("0", "1")),
        ("EU NA EU NA", [0, 1, 0, 1], ("EU", "NA")),
        ("0.5 -1 2 3", [0.5, -1, 2, 3], ()),
    ],
)
def test_labels(read, labels, y, names):
    nodes = "id,label\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels.split()))
    dataset = read("0,1\n", nodes, unlabelled=[])
    assert (dataset.y.tolist(), dataset.class_names) == (y, names)


def test_a_weight_is_also_an_edge_feature(read):
    graphs = read("src,dst,Weight\na,b,0.5\na,b,9\nb,c,2\n", repeats="first").graphs
    assert graphs.edge_weight.tolist() == [0.5, 0.5, 2, 2]
    assert graphs.edge_attr[:, 0] == pytest.approx([0.4, 0.4, 1.6, 1.6])


def many_nodes(**columns):
    rows = np.arange(60)
    return pd.DataFrame({"id": rows * 7, "label": rows // 30, "size": rows % 7} | columns).to_csv(index=False)


def test_what_could_give_the_label_away_is_no_feature(read):
    rows = np.arange(60)
    parts = np.array(["train", "Val", "test", ""])[rows % 4]
    nodes = many_nodes(row=rows, name=[f"n{row}" for row in rows], fold=rows % 5, set=parts)
    dataset = read("0,7\n", nodes)
    assert dataset.graphs.x.tolist() == (rows % 7)[:, None].tolist()
    assert dataset.cleaned["columns left out"] == 3
    assert [ids[:2].tolist() for ids in vars(dataset.given_folds[0]).values()] == [[0, 4], [1, 5], [2, 6]]
    assert read("0,7\n", nodes, features=["name", "size"], categorical=["size"]).graphs.x.shape == (60, 67)


def test_mask_columns_are_a_split(read):
    rows = np.arange(60)
    dataset = read("0,7\n", many_nodes(train_mask=rows < 40, val_mask=rows // 10 == 4, test_mask=rows // 50))
    assert [len(ids) for ids in vars(dataset.given_folds[0]).values()] == [40, 10, 10]
    assert dataset.graphs.x.shape == (60, 1)


def test_a_spreadsheets_error_among_numeric_ids_is_no_node(read):
    with pytest.raises(InputError, match="line 21: '#REF!' in column 1 could be a missing id"):
        read("".join(f"{node},{node + 1}\n" for node in range(20)) + "#REF!,3\n")


GRAPH_EDGES = "graph,source,target\nb,1,2\na,1,2\nb,2,3\n"


def test_graphs_with_ids_of_their_own(read):
    dataset = read(GRAPH_EDGES, None, "graph,label\na,x\nempty,y\nb,y\n")
    assert dataset.graphs.node_counts.tolist() == [2, 0, 3]
    assert dataset.graphs.edges.tolist() == [[1, 0, 1, 0, 2, 1], [0, 1, 0, 1, 1, 2]]
    assert dataset.y.tolist() == [0, 1, 1]


def test_graph_labels_and_splits_may_stand_in_the_nodes_rows(read):
    nodes = "mol,id,y,split,mass\nb,p,0.5,test,1\na,q,2,train,2\nb,r,0.5,test,3\n"
    dataset = read("source,target\nr,p\n", nodes, task="graph", graph="mol", label="y")
    assert dataset.graphs.x.tolist() == [[1], [3], [2]]
    assert dataset.graphs.edge_counts.tolist() == [2, 0]
    assert dataset.y.tolist() == [0.5, 2]
    assert (dataset.given_folds[0].train.tolist(), dataset.given_folds[0].test.tolist()) == ([1], [0])


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (("Title\n" + EDGES + "\n,\n7,07\n", NODES), {}, "edges.csv, line 10: '07' in column 'target' is not listed"),
        ((EDGES, NODES + '"a\nb",,,\n7,,,\n'), {}, "nodes.csv, line 8: '7' in column 'id' is listed twice"),
        ((EDGES + "7,10,3\n",), {}, "line 7: expected 2 values"),
        ((EDGES + '7,"10\n7,NA\n',), {}, "line 7: .* stray quotation mark"),
        ((EDGES + "7,\n",), {}, "line 7: the blank in column 'target' is not an id"),
        ((EDGES + "7.0,10\n",), {}, "line 7: '7.0' .* also occurs as a whole number"),
        ((EDGES + "1.0E+01,7\n",), {}, "also occurs as a whole number"),
        (("a,b\nc,d\n",), {}, "line 1: 'a, b' could be a header or data"),
        (("x,1\n2,3\n3,4\n",), {}, "could be a header or data"),
        (("By,me\npaper,cites\n1,2\n2,3\n3,4\n",), {}, "line 1 and line 2 both look like headers"),
        (("",), {}, "no rows of data"),
        (("source,target\n",), {}, "no rows of data"),
        ((EDGES, NODES.encode("cp1252")), {}, "nodes.csv is not UTF-8"),
        (("source,target,weight\na,b,-1\n",), {}, "line 2: the negative weight -1 could mean"),
        (
            (EDGES, NODES.replace("1.5", "1").replace("1200", '"1,200"')),
            {},
            "line 5: '1,200' in column 'size' is not a plain number",
        ),
        ((EDGES, "id;label;size\n10;a;1.200\n7;b;3\n007;a;4\n"), {}, "line 2: '1.200' .* --decimal"),
        ((EDGES, NODES.replace("-2", "#DIV/0!")), {}, "line 3: '#DIV/0!'"),
        ((EDGES, NODES.replace("-2", "inf")), {}, "line 3, column 'size': inf"),
        ((EDGES, NODES + "x,Cat,,\n"), {}, "line 6: 'Cat' .* is nearly the label 'cat'"),
        ((EDGES, NODES + "Total,,1199.5,\n"), {}, "line 6: 'Total' .* row of totals"),
        ((EDGES, NODES), {"label": "kind"}, "no column 'kind'. Its columns, .* 'id', 'label'"),
        ((EDGES, NODES), {"label": 0}, "numbered from 1 to 4"),
        ((EDGES, NODES), {"ignore": ["sise"]}, "no column 'sise'"),
        ((EDGES, NODES), {"features": ["label"]}, "cannot be both label and"),
        ((EDGES, NODES), {"split": "colour"}, "line 2: 'red' .* is not train, val, test"),
        ((EDGES, NODES), {"regression": True}, "line 2: 'dög' .* is text"),
        ((EDGES,), {"task": "node"}, "needs labels"),
        ((GRAPH_EDGES, None, "graph,label\na,x\n"), {}, "line 2: 'b' in column 'graph' is not listed"),
        ((GRAPH_EDGES, None, "graph,label\na,1\nb,2\nTotal,3\n"), {}, "row of totals"),
        (("graph,src,dst,label\na,1,2,x\na,2,3,y\n",), {"task": "graph"}, "line 3: 'a' .* has another label"),
        (("1,2\n", "graph,id,label\na,1,x\nb,2,y\n"), {"task": "graph"}, "line 1: '2' .* is in another graph"),
    ],
)
def test_faults_are_named(read, files, options, message):
    with pytest.raises(InputError, match=message):
        read(*files, **options)


@pytest.mark.parametrize("unit", ["bytes", "nodes", "edges", "feature values"])
def test_limits(read, monkeypatch, unit):
    monkeypatch.setitem(limits.LIMITS, unit, 3)
    with pytest.raises(InputError, match=f"{unit}, and the limit is 3"):
        read(EDGES, NODES)


IDS = st.text("ab07é,;\t \"'#", min_size=1, max_size=4).filter(lambda text: text == text.strip())


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(IDS, min_size=1, max_size=6, unique=True), st.sampled_from(",;\t"), st.booleans(), st.data())
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, ids, separator, quote_all, data):
    edges = data.draw(st.lists(st.tuples(st.sampled_from(ids), st.sampled_from(ids)), min_size=1, max_size=8))
    values = data.draw(st.lists(st.floats(-1e6, 1e6, width=32), min_size=len(ids), max_size=len(ids)))
    decimal = "," if separator == ";" else "."

    def written(*rows):
        stream = io.StringIO()
        csv.writer(stream, delimiter=separator, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL).writerows(
            rows
        )
        return stream.getvalue()

    nodes = written(("id", "label"), *zip(ids, (repr(value).replace(".", decimal) for value in values), strict=True))
    folder = tmp_path_factory.mktemp("tables")
    dataset = read_in(folder, written(("source", "target"), *edges), nodes, regression=True, directed=True)
    assert dataset.node_names.tolist() == ids
    assert dataset.y.tolist() == values
    assert named_edges(dataset) == {(a, b) for a, b in edges if a != b}


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.text('12a.,;"\n\r #\0', max_size=30), st.booleans())
def test_any_text_is_read_or_refused_with_its_file(tmp_path_factory, text, as_nodes):
    folder = tmp_path_factory.getbasetemp()
    try:
        dataset = read_in(folder, "1,2\n", text, label=2) if as_nodes and text else read_in(folder, text)
    except InputError as error:
        assert ".csv" in str(error)
    else:
        assert len(dataset.node_names) == len(dataset.graphs.x)


def test_node_labels_are_no_features_for_links_unless_chosen(read):
    nodes = "id,size,label\na,4,0\nb,5,1\n"
    assert read("source,target\na,b\n", nodes, task="link").graphs.x.tolist() == [[4], [5]]
    assert read("source,target\na,b\n", nodes, task="link", features=["label"]).graphs.x.tolist() == [[0], [1]]


def test_labelled_non_links_are_not_taken_for_links(read):
    pairs = "source,target,label\na,b,1\nb,c,0\n"
    with pytest.raises(InputError, match="line 3: '0' in column 'label' marks a non-link"):
        read(pairs)
    with pytest.raises(InputError, match="--label has no effect"):
        read(pairs, label="label")
    assert len(named_edges(read(pairs, ignore=["label"]))) == 4
    assert len(named_edges(read(pairs.replace("0", "cites").replace("1", "likes"), edge_features=["label"]))) == 4


def test_a_node_feature_may_be_named_like_the_graphs_label(read):
    dataset = read("source,target\np,q\n", "graph,id,label\na,p,C\na,q,N\nb,r,C\n", "graph,label\na,10\nb,9\n")
    assert (dataset.class_names, dataset.graphs.x.tolist()) == (("9", "10"), [[1, 0], [0, 1], [1, 0]])


def test_graphs_keep_their_ids(read):
    dataset = read("graph,source,target\n1,a,b\n20,a,b\n", graphs="graph,label\n20,dog\n1,cat\n")
    assert dict(zip(dataset.graph_names, dataset.y, strict=True)) == {"20": 1, "1": 0}


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("source,target\na,b\nsource,target\nb,c\n", "line 3: 'source' in column 'source' repeats the header"),
        ("a b\nb c\n# more\nc a\n", "line 3: '#' in column 1 starts a comment"),
        ("user,item,kind\n1,2,user\n2,3,item\n", "line 1: .* could be a header or data"),
        ("My edges, 2020\nuser,item\nann,bob\nbob,cy\n", "line 1: .* could be a header or data"),
        ("id,user,item\n0,1,2\n1,2,3\n", "'id' may not be the edges' source"),
        ("row,source,dest\n0,1,2\n1,2,3\n", "'row' may not be the edges' source"),
        ("to,citing\n1,2\n2,3\n", "'citing' may not be the edges' target"),
    ],
)
def test_other_lines_and_columns_do_not_become_edges(read, edges, message):
    with pytest.raises(InputError, match=message):
        read(edges)


@pytest.mark.parametrize("header", ["id,friend", "drug,target", "source,dest"])
def test_two_columns_are_the_ends(read, header):
    assert named_edges(read(f"{header}\n1,2\n", directed=True)) == {("1", "2")}
