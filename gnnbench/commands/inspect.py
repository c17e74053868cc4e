import shlex
from typing import Annotated

from typer import Argument, Option

from gnnbench.commands.options import Data, Device, MovedBenchmarks, MovedModels, Out


def inspect(
    out: Out,
    benchmark: Annotated[str, Argument(metavar="BENCHMARK", help="Or the title of a table.", show_default=False)],
    model: Annotated[str, Argument(metavar="MODEL", help="As on the leaderboard.", show_default=False)],
    node: Annotated[str | None, Option(metavar="ID", help="For links: whose likeliest new links to list.")] = None,
    data: Data = None,
    device: Device = "auto",
    models: MovedModels = None,
    benchmarks: MovedBenchmarks = None,
) -> None:
    """Explain one result: embeddings, confusion matrix or curves, sample graphs and weights. Prints the files."""
    from gnnbench import api
    from gnnbench.messages import say

    files = api.inspect(
        out, benchmark, model, node=node, data=data, device=device, models=models, benchmarks=benchmarks or ()
    )
    print(*files, sep="\n", flush=True)
    say(f"To add them to MLflow: {shlex.join(['gnnbench', 'sync', str(out)])}")
