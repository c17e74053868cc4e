"""The command `gnnbench new`, which reads a user's files and writes a benchmark file for them."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gnnbench.errors import InputError
from gnnbench.messages import say

if TYPE_CHECKING:
    from gnnbench.data.dataset import Prepared
    from gnnbench.data.user.base import FileSource

FLAGS = {"edge_source": "source", "edge_target": "target"}
CLASSES_SHOWN = 12


def _data(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Data: one of --tu, --npz and --edges")


def _table(metavar: str | None, help: str, *flags: str) -> Any:
    panel = "Tables: a column is a name, or a number from 1"
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)


def new(
    file: Annotated[Path, typer.Argument(metavar="FILE.yaml", help="The benchmark file to write.")],
    task: Annotated[str | None, typer.Option(metavar="node|graph|link", help="Default: what the data suits.")] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as accuracy, roc_auc, f1, mae or rmse.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="N", help="Draw N folds. Default: the data's own splits, else 10.")
    ] = None,
    directed: Annotated[bool, typer.Option("--directed", help="Do not add the reverse of each edge.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE.yaml if it exists.")] = False,
    tu: Annotated[Path | None, _data("DIR", "A data set in the TU format.")] = None,
    npz: Annotated[Path | None, _data("FILE", "A graph in Shchur et al.'s or Platonov et al.'s layout.")] = None,
    edges: Annotated[Path | None, _data("FILE", "A row per edge: CSV, TSV or Parquet.")] = None,
    nodes: Annotated[Path | None, _data("FILE", "With --edges: a row per node.")] = None,
    graphs: Annotated[Path | None, _data("FILE", "With --edges: a row per graph, with its label.")] = None,
    id: Annotated[str | None, _table("COLUMN", "Node ids. Default: `id`, else the first column.")] = None,
    label: Annotated[str | None, _table("COLUMN", "What to predict. Default: `label`.")] = None,
    graph: Annotated[str | None, _table("COLUMN", "The graph that each row belongs to.")] = None,
    source: Annotated[str | None, _table("COLUMN", "Where edges start. Default: `source`, else the first.")] = None,
    target: Annotated[str | None, _table("COLUMN", "Where edges end. Default: `target`, else the second.")] = None,
    weight: Annotated[str | None, _table("COLUMN", "Edge weights. Default: `weight`.")] = None,
    split: Annotated[str | None, _table("COLUMN", "Holds train, val and test. Default: `split`.")] = None,
    features: Annotated[list[str] | None, _table("A,B", "Node features. Default: all other columns.")] = None,
    categorical: Annotated[list[str] | None, _table("A,B", "Columns whose numbers are codes.")] = None,
    ignore: Annotated[list[str] | None, _table("A,B", "Columns to leave out.")] = None,
    header: Annotated[bool | None, _table(None, "If that is unclear from a file.", "--header/--no-header")] = None,
    decimal: Annotated[str | None, _table("MARK", "'.' or ',', if that is unclear from a file.")] = None,
) -> None:
    """Write a benchmark file for your own data, and say what was understood."""
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"The benchmark file should end in .yaml, such as {file.stem or 'my'}.yaml, not {file.name}.")
    lists = {"features": features, "categorical": categorical, "ignore": ignore}
    options = {
        **{"nodes": nodes, "graphs": graphs, "id": id, "label": label, "graph": graph},
        **{"edge_source": source, "edge_target": target, "weight": weight, "split": split},
        **{key: ",".join(given).split(",") for key, given in lists.items() if given},
        **{"header": header, "decimal": decimal, "directed": directed or None},
    }
    data = _source(tu, npz, edges, {key: value for key, value in options.items() if value is not None})

    from gnnbench.data.prepare import prepare
    from gnnbench.data.user.defaults import check_user_data, default_settings, named_task, wants_regression
    from gnnbench.report.markup import printable
    from gnnbench.spec.benchmark import Benchmark

    chosen = named_task(task) or data.default_task()
    reading = data.read(chosen, wants_regression(metric))
    settings = default_settings(reading.dataset, chosen, metric, folds)
    benchmark = Benchmark.parse({"name": file.stem, "data": data} | settings)
    check_user_data(reading.dataset, benchmark)
    try:
        prepared = prepare(benchmark, None, reading.dataset)
    except InputError as error:
        if benchmark.protocol.kind != "given":
            raise
        raise InputError(f"{error} With --folds 10, folds are drawn in place of the data's own.") from None

    _write(file, _as_yaml(settings, reading.source, file.resolve().parent), force)
    for line in (*reading.notes, *_summary(prepared)):
        typer.echo(printable(line))
    say(f"Wrote {file}. Next: gnnbench run {shlex.quote(str(file))}")


def _source(tu: Path | None, npz: Path | None, edges: Path | None, options: dict[str, Any]) -> "FileSource":
    from gnnbench.spec.sources import SOURCES

    formats = [("--tu", "tu-folder", "path", tu), ("--npz", "npz", "path", npz), ("--edges", "tables", "edges", edges)]
    given = [entry for entry in formats if entry[-1]]
    if len(given) != 1:
        raise InputError("Give the data with exactly one of --tu DIR, --npz FILE and --edges FILE.")
    [(flag, name, path_key, path)] = given
    kind = resolve_name(SOURCES[name])
    for key in options:
        if key not in kind.model_fields:
            raise InputError(f"--{FLAGS.get(key, key)} is for --edges, and has no effect with {flag}. Remove it.")
    return kind.parse({"source": name, path_key: path} | options).anchored(Path())


def _as_yaml(settings: dict[str, Any], data: "FileSource", folder: Path) -> str:
    from gnnbench.spec.catalog import as_yaml

    # The last step of a path stays unresolved, so that a symbolic link to the data is kept as one.
    paths = {
        key: Path(os.path.relpath(path.parent.resolve() / path.name, folder)).as_posix()
        for key, path in data
        if isinstance(path, Path)
    }
    keys = {"source": data.source} | paths | data.model_dump(mode="json", exclude_defaults=True, exclude={*paths})
    content = as_yaml({"task": settings["task"], "data": keys} | settings)
    return f"# A benchmark for `gnnbench run`. Paths are relative to this file.\n{content}"


def _write(file: Path, text: str, force: bool) -> None:
    content = text.encode()
    try:
        if file.exists() and not force and file.read_bytes() != content:
            raise InputError(f"{file} exists and differs. Choose another name, or replace it with --force.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Choose another place.") from None


def _summary(prepared: "Prepared") -> Iterator[str]:
    from gnnbench.data.describe import describe
    from gnnbench.data.user.encoding import count

    facts, benchmark = describe(prepared), prepared.benchmark
    aim = "prediction" if benchmark.task == "link" else "regression" if benchmark.regression else "classification"
    sizes = [count(facts["graphs"], "graph"), count(facts["nodes"], "node"), count(facts["edges"], "directed edge")]
    classes = sorted((facts["class_balance"] or {}).items(), key=lambda item: item[1])
    parts = {part.replace("_", " "): size for part, size in facts["first_fold"].items()}
    rare = [item for item in classes if item[1] < facts["folds"] and benchmark.protocol.kind == "cv"]
    lines = {
        "Task": f"{benchmark.task} {aim}, scored by {benchmark.metric}",
        "Data": ", ".join(sizes),
        "Features": f"{facts['features']:,} ({facts['feature_set']})",
        "Classes": _counts(list((facts["class_balance"] or {}).items())),
        "Unlabelled": facts["unlabelled"] and count(facts["unlabelled"], benchmark.task),
        "Cleaned": _counts(list(facts["cleaned"].items())),
        "Folds": f"{facts['protocol']}; the first has {', '.join(f'{size:,} {part}' for part, size in parts.items())}",
        "Too rare": rare
        and f"{_counts(rare)}: missing from some folds. Merge them, lower --folds, or for a quantity use --metric mae.",
        "Unbalanced": benchmark.metric == "accuracy"
        and classes[-1][1] >= 0.8 * sum(size for _, size in classes)
        and f"always guessing '{classes[-1][0]}' scores at least 80%. Consider --metric roc_auc.",
    }
    return (f"{key + ':':<12}{text}" for key, text in lines.items() if text)


def _counts(items: list[tuple[str, int]]) -> str:
    more = f" and {len(items) - CLASSES_SHOWN:,} more" if len(items) > CLASSES_SHOWN else ""
    return ", ".join(f"{name} ({size:,})" for name, size in items[:CLASSES_SHOWN]) + more
