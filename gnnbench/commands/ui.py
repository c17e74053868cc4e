"""The command `gnnbench ui`."""

from contextlib import suppress
from typing import Annotated

import typer

from gnnbench.commands.options import Out
from gnnbench.errors import InputError
from gnnbench.messages import say


def ui(
    out: Out,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="On 127.0.0.1; 0 finds a free one.")] = 5000,
    log_trials: Annotated[bool, typer.Option("--log-trials", help="First log each trial as a run.")] = False,
) -> None:
    """Browse an output folder in MLflow's UI. Prints a link for each benchmark."""
    from gnnbench.mirror import address, server
    from gnnbench.mirror.sync import Mirror, ended_results

    benchmarks = dict.fromkeys(record.benchmark for record in ended_results(out))
    if not benchmarks:
        raise InputError(f"No result in {out} has finished yet. Try again when one has.")
    port = server.free_port(port)
    say("Starting MLflow. Ctrl-C stops it.")
    try:
        with suppress(KeyboardInterrupt):
            Mirror(out, address.local(out), log_trials).catch_up()
            with server.serving(out, port) as process:
                for benchmark in benchmarks:
                    typer.echo(f"{server.link(port, benchmark)}  {benchmark}")
                raise typer.Exit(int(process.wait() != 0))
    except address.MirrorError as error:
        say(str(error))
        raise typer.Exit(1) from None
