"""The command `gnnbench ui`."""

from contextlib import suppress
from typing import Annotated

import typer

from gnnbench.commands.options import Out
from gnnbench.messages import say


def ui(
    out: Out,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="On 127.0.0.1; 0 finds a free one.")] = 5000,
    log_trials: Annotated[bool, typer.Option("--log-trials", help="Also log each trial as a run.")] = False,
) -> None:
    """Browse an output folder in MLflow's UI. Prints a link for each benchmark."""
    from gnnbench.mirror.address import MirrorError
    from gnnbench.mirror.browsing import browse

    try:
        with suppress(KeyboardInterrupt):
            raise typer.Exit(int(browse(out, port, log_trials) != 0))
    except MirrorError as error:
        say(str(error))
        raise typer.Exit(1) from None
