"""The command `gnnbench new`, which reads a user's files and writes a benchmark file for them."""

import shlex
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gnnbench.errors import InputError
from gnnbench.messages import say

if TYPE_CHECKING:
    from gnnbench.data.user.base import FileSource

FLAGS = {"edge_source": "source", "edge_target": "target"}


def _data(metavar: str, help: str) -> Any:
    return typer.Option(
        metavar=metavar, help=help, rich_help_panel="Data: one of --tu, --npz, --ogb, --edges and --smiles"
    )


def _table(metavar: str | None, help: str, *flags: str) -> Any:
    panel = "Tables: a column is a name, or a number from 1"
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)


def _answer(metavar: str | None, help: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel="Where the data can be read in two ways")


def new(
    file: Annotated[Path, typer.Argument(metavar="FILE.yaml", help="The benchmark file to write.")],
    task: Annotated[str | None, typer.Option(metavar="node|graph|link", help="Default: what the data suits.")] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as accuracy, roc_auc, f1, mae, rmse or r2.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="N", help="Draw N folds. Default: the data's own splits, else 10.")
    ] = None,
    protocol: Annotated[
        str | None, typer.Option(metavar="KIND", help="Split otherwise, such as by scaffold (OGB's split) or holdout.")
    ] = None,
    directed: Annotated[bool, typer.Option("--directed", help="Do not add the reverse of each edge.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE.yaml if it exists.")] = False,
    tu: Annotated[Path | None, _data("DIR", "A data set in the TU format.")] = None,
    npz: Annotated[Path | None, _data("FILE", "A graph in Shchur et al.'s or Platonov et al.'s layout.")] = None,
    ogb: Annotated[Path | None, _data("DIR", "A data set in OGB's format, with raw/ and split/.")] = None,
    edges: Annotated[Path | None, _data("FILE", "CSV, TSV, Parquet, SIF, GraphML, GML, GEXF or .mtx.")] = None,
    nodes: Annotated[Path | None, _data("FILE", "With --edges: a row per node.")] = None,
    graphs: Annotated[Path | None, _data("FILE", "With --edges or --smiles: a row per graph, with its label.")] = None,
    smiles: Annotated[str | None, _data("COLUMN", "The column of --graphs that holds molecules.")] = None,
    id: Annotated[str | None, _table("COLUMN", "Node ids. Default: `id`, else the first column.")] = None,
    label: Annotated[list[str] | None, _table("A,B", "The columns to predict. Default: `label`.")] = None,
    graph: Annotated[str | None, _table("COLUMN", "The graph that each row belongs to.")] = None,
    source: Annotated[str | None, _table("COLUMN", "Where edges start. Default: `source`, else the first.")] = None,
    target: Annotated[str | None, _table("COLUMN", "Where edges end. Default: `target`, else the second.")] = None,
    weight: Annotated[str | None, _table("COLUMN", "Edge weights. Default: `weight`.")] = None,
    split: Annotated[str | None, _table("COLUMN", "Holds train, val, test, or folds. Default: `split`.")] = None,
    time: Annotated[str | None, _table("COLUMN", "Train on the earliest rows, and test on the latest.")] = None,
    group: Annotated[str | None, _table("COLUMN", "Keep the rows that share a value in one part.")] = None,
    features: Annotated[
        list[str] | None, _table("A,B", "Node features. Default: the rest; none with --smiles.")
    ] = None,
    edge_features: Annotated[list[str] | None, _table("A,B", "Edge features. Default: the weight.")] = None,
    graph_features: Annotated[list[str] | None, _table("A,B", "Columns of --graphs that its nodes get.")] = None,
    node_type: Annotated[str | None, _table("COLUMN", "For links, each node's kind. Default: `type`.")] = None,
    categorical: Annotated[list[str] | None, _table("A,B", "Columns whose numbers are codes.")] = None,
    ignore: Annotated[list[str] | None, _table("A,B", "Columns to leave out.")] = None,
    header: Annotated[bool | None, _table(None, "If that is unclear from a file.", "--header/--no-header")] = None,
    decimal: Annotated[str | None, _table("MARK", "'.' or ',', if that is unclear from a file.")] = None,
    bipartite: Annotated[
        bool | None, _answer(None, "Whether the two ends are two kinds of node.", "--bipartite/--no-bipartite")
    ] = None,
    unlabelled: Annotated[list[str] | None, _answer("A,B", "Labels that mean no label; '' if all are classes.")] = None,
    positive: Annotated[str | None, _answer("CLASS", "The positive one of two classes. Default: the later.")] = None,
    repeats: Annotated[str | None, _answer("sum|mean|max|first", "The weight of a repeated edge.")] = None,
    negative_weights: Annotated[str | None, _answer("drop|absolute", "What a negative weight means.")] = None,
    drop_self_loops: Annotated[bool, _answer(None, "Even if they have weights.", "--drop-self-loops")] = False,
    drop_invalid: Annotated[bool, _answer(None, "Leave out rows with no valid SMILES.", "--drop-invalid")] = False,
    codes: Annotated[bool | None, _answer(None, "Whether an .npz's integers are codes.", "--codes/--no-codes")] = None,
    attributes: Annotated[list[str] | None, _answer("A,B", "Arrays of an .npz that models take by name.")] = None,
    grouped: Annotated[
        bool | None, _answer(None, "Whether twins or scaffolds stay in one part.", "--grouped/--no-grouped")
    ] = None,
) -> None:
    """Write a benchmark file for your own data, and say what was understood."""
    from gnnbench.data.user.defaults import named_task
    from gnnbench.data.user.draft import Draft, check_file_name
    from gnnbench.report.markup import printable

    check_file_name(file)
    if protocol and folds is not None:
        raise InputError("Both --folds and --protocol say how to split the data. Keep one.")
    lists = {"features": features, "edge_features": edge_features, "categorical": categorical, "ignore": ignore}
    lists |= {"graph_features": graph_features, "unlabelled": unlabelled, "attributes": attributes}
    options = {
        **{"nodes": nodes, "graphs": graphs, "id": id, "graph": graph, "node_type": node_type},
        # The reader parts a list at its commas, since only it can tell whether a column has one in its name.
        "label": label[0] if label and len(label) == 1 else label or None,
        **{"smiles": smiles, "drop_invalid": drop_invalid or None, "time": time, "group": group},
        **{"edge_source": source, "edge_target": target, "weight": weight, "split": split, "positive": positive},
        **{key: list(filter(None, ",".join(given).split(","))) for key, given in lists.items() if given},
        **{"header": header, "decimal": decimal, "directed": directed or None, "bipartite": bipartite, "codes": codes},
        **{"repeats": repeats, "negative_weights": negative_weights, "drop_self_loops": drop_self_loops or None},
    }
    data = _source(tu, npz, ogb, edges, {key: value for key, value in options.items() if value is not None})
    chosen = named_task(task) or data.default_task()
    settings: dict[str, Any] = {"protocol": {"kind": protocol}} if protocol else {}
    draft = Draft.settle(file.stem, data, data.read, chosen, metric=metric, folds=folds, grouped=grouped, **settings)
    summary = draft.summary()
    _write(file, draft.as_yaml(data, file.resolve().parent), force)
    for line in summary:
        typer.echo(printable(line))
    say(f"Wrote {file}. Next: gnnbench run {shlex.quote(str(file))}")


def _source(
    tu: Path | None, npz: Path | None, ogb: Path | None, edges: Path | None, options: dict[str, Any]
) -> "FileSource":
    from gnnbench.spec.sources import SOURCES

    formats = [("--tu", "tu-folder", "path", tu), ("--npz", "npz", "path", npz)]
    formats += [("--ogb", "ogb-folder", "path", ogb), ("--edges", "tables", "edges", edges)]
    given = [entry for entry in formats if entry[-1]]
    if not given and "smiles" in options:
        given = [("--smiles", "tables", "edges", None)]
    if len(given) != 1:
        raise InputError(
            "Give the data with exactly one of --tu DIR, --npz FILE, --ogb DIR and --edges FILE, "
            "or molecules with --graphs FILE --smiles COLUMN."
        )
    [(flag, name, path_key, path)] = given
    kind = resolve_name(SOURCES[name])
    for key in options:
        if key not in kind.model_fields:
            option = FLAGS.get(key, key).replace("_", "-")
            home = "--npz" if key in ("codes", "attributes") else "--edges"
            raise InputError(f"--{option} is for {home}, and has no effect with {flag}. Remove it.")
    return kind.parse({"source": name, path_key: path} | options).anchored(Path())


def _write(file: Path, text: str, force: bool) -> None:
    content = text.encode()
    try:
        if file.exists() and not force and file.read_bytes() != content:
            raise InputError(f"{file} exists and differs. Choose another name, or replace it with --force.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Choose another place.") from None
