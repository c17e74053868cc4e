"""The command line. Exit codes: 0 done, 1 some result is missing or failed, 2 bad input."""

import signal
import sys
from typing import Annotated

import typer

import gnnbench
from gnnbench.commands import describe, doctor, listing, new, report, run, sync, ui
from gnnbench.errors import InputError, StorageError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (run.run, report.report, sync.sync, ui.ui):
    app.command()(command)
app.command("list")(listing.listing)
for command in (describe.describe, new.new, doctor.doctor):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gnnbench {gnnbench.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Fair, reproducible comparisons of graph neural networks."""


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(prog_name="gnnbench")
    except (InputError, StorageError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
