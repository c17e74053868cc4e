"""The command `gnnbench report`."""

from pathlib import Path
from typing import Annotated

import typer

from gnnbench.errors import InputError, StorageError, unknown
from gnnbench.messages import say

SUFFIXES = {".txt": "table", ".csv": "csv", ".md": "md", ".tex": "latex", ".html": "html", ".htm": "html"}
LAYOUTS = ("leaderboards", "matrix")


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="OUT...", help="Output folders, or exports of them.")],
    runs: Annotated[bool, typer.Option("--runs", help="List every run instead of the leaderboards.")] = False,
    format: Annotated[
        str | None,
        typer.Option("--format", metavar="table|csv|md|latex|html", help="Default: by the suffix of -o, else table."),
    ] = None,
    layout: Annotated[
        str, typer.Option(metavar="|".join(LAYOUTS), help="A table for each benchmark, or one of models by benchmarks.")
    ] = LAYOUTS[0],
    models: Annotated[str | None, typer.Option(metavar="LIST", help="Only these models: gcn,gat")] = None,
    benchmarks: Annotated[str | None, typer.Option(metavar="LIST", help="Only these benchmarks: cora,mutag")] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Test every model's difference from this one.")
    ] = None,
    all: Annotated[bool, typer.Option("--all", help="Also show results that later ones replaced.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a compact copy that `report` reads, to share.")
    ] = None,
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write every chart as SVG and PDF.")] = None,
    best_config: Annotated[
        Path | None, typer.Option(metavar="FILE.yaml", help="Also write the suite that reruns each fold's choice.")
    ] = None,
) -> None:
    """Show leaderboards and comparisons of the results in one or more folders."""
    if format is None:
        format = SUFFIXES.get(output.suffix.lower()) if output else "table"
    if format is None:
        raise InputError(f"Cannot tell a format from {output}. Give --format, or end it in {', '.join(SUFFIXES)}.")
    if layout not in LAYOUTS:
        raise unknown("layout", layout, LAYOUTS)
    if layout == "matrix" and (runs or reference is not None):
        raise InputError("--layout matrix has no place for --runs or --reference. Give one of them.")

    # These imports come late, so that `gnnbench --help` need not wait for pandas.
    from gnnbench.report import matrix
    from gnnbench.report.export import export as write_export
    from gnnbench.report.files import REPORT, protect
    from gnnbench.report.formats import render
    from gnnbench.report.markup import printable, slug
    from gnnbench.report.results import load
    from gnnbench.store import ledger

    if output and output.resolve().name == ledger.FILE:
        raise InputError(f"-o {output} would overwrite a ledger. Choose another name.")
    protect([output] if output else [], "Remove it, or choose another name.", REPORT)
    results = load(*folders, all=all).select(models, benchmarks)
    if layout == "matrix":
        text = matrix.written(results, format, f"tab:{slug(output.stem)}" if output else matrix.LABEL)
    else:
        text = render(results, format, runs=runs, reference=reference)
    try:
        written = results.write_best_config(best_config) if best_config else []
        written += write_export(results, export) if export else []
        written += results.write_figures(figures) if figures else []
        if output:
            # The file is written in place and not replaced, because the user may name a link or a device.
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_text(text, encoding="utf-8")
            written.append(output)
    except OSError as error:
        cause = error if isinstance(error, StorageError) else f"Cannot write {output}: {error.strerror}."
        raise InputError(f"{cause} Choose another place.") from None
    if not output:
        typer.echo(text, nl=False)
    messages = [f"Wrote {path}" for path in written] + results.problems()
    if results.hidden:
        messages.append(f"Earlier results not shown: {results.hidden}. --all shows them.")
    for message in messages:
        say(printable(message))
    if not results.complete:
        raise typer.Exit(1)
