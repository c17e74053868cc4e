"""The command line. Exit codes: 0 done, 1 some result is missing or failed, 2 bad input."""

import io
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import gnnbench
from gnnbench.commands import check, describe, doctor, inspect, listing, new, report, run, sync, ui, verify
from gnnbench.errors import InputError, StorageError
from gnnbench.messages import say
from gnnbench.workers.calls import ClusterLostError, WorkerDiedError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
COMMANDS: dict[str, tuple[Callable[..., None], str]] = {
    "run": (run.run, "Tune, train and rank models."),
    "report": (report.report, "Print leaderboards and paired tests."),
    "inspect": (inspect.inspect, "Draw the figures that explain one result."),
    "verify": (verify.verify, "Audit the scores, and train some runs again."),
    "sync": (sync.sync, "Bring MLflow up to date."),
    "ui": (ui.ui, "Browse the results in MLflow."),
    "list": (listing.listing, "Show the benchmarks, suites and models."),
    "describe": (describe.describe, "Show a benchmark's data and folds."),
    "check": (check.check, "Try your model on tiny graphs."),
    "new": (new.new, "Write a benchmark file for your data."),
    "doctor": (doctor.doctor, "Check the GPU, folders and data."),
}
for name, (command, summary) in COMMANDS.items():
    app.command(name, short_help=summary)(command)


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
        raise KeyboardInterrupt  # A SystemExit would be taken for one that a user's model raised.

    signal.signal(signal.SIGTERM, interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows, or an old locale, lacks some letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="gnnbench")
    except (InputError, StorageError, ClusterLostError) as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except WorkerDiedError as error:
        say(f"Error: a worker died ({error}). Try again, or run `gnnbench doctor`.")
        sys.exit(1)
    finally:
        if local := sys.modules.get("gnnbench.workers.local"):
            local.stop_server()
        if received:
            sys.exit(128 + received[0])
