"""The command line. Exit codes: 0 done, 1 some result is missing or failed, 2 bad input."""

import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import gnnbench
from gnnbench.commands import check, describe, doctor, inspect, listing, new, report, run, sync, ui, verify
from gnnbench.errors import InputError, StorageError
from gnnbench.search.wire import ClusterLostError, WorkerDiedError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
command: Callable[..., None]
for command in (run.run, report.report, inspect.inspect, verify.verify, sync.sync, ui.ui):
    app.command()(command)
app.command("list")(listing.listing)
for command in (describe.describe, check.check, new.new, doctor.doctor):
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
    received = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt  # a SystemExit would be taken for that of a user's model

    signal.signal(signal.SIGTERM, interrupt)
    try:
        app(prog_name="gnnbench")
    except (InputError, StorageError, ClusterLostError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except WorkerDiedError as error:
        print(f"Error: a worker died ({error}), most likely for lack of memory. Try again.", file=sys.stderr)
        sys.exit(1)
    finally:
        if processes := sys.modules.get("gnnbench.search.processes"):
            processes.stop_server()
        if received:
            sys.exit(128 + received[0])
