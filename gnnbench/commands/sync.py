"""The command `gnnbench sync`."""

from typing import Annotated

import typer

from gnnbench.commands.options import Out
from gnnbench.messages import say


def sync(
    out: Out,
    tracking_uri: Annotated[
        str | None,
        typer.Option(
            metavar="URI", help="An MLflow server, or sqlite:///FILE. Else GNNBENCH_TRACKING_URI, else OUT/mlflow.db."
        ),
    ] = None,
    log_trials: Annotated[bool, typer.Option("--log-trials", help="Also log each trial as a run.")] = False,
) -> None:
    """Copy to MLflow whatever it lacks of an output folder, without duplicates."""
    from gnnbench.mirror.address import MirrorError, resolve
    from gnnbench.mirror.sync import Mirror

    address = resolve(out, tracking_uri)
    try:
        count = Mirror(out, address, log_trials).repair()
    except MirrorError as error:
        say(str(error))
        raise typer.Exit(1) from None
    say(f"MLflow at {address.name} is up to date: {count} result{'s' * (count != 1)}.")
