"""The command `gnnbench describe`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gnnbench.commands.options import Data


def describe(
    benchmark: Annotated[str, Argument(help="A benchmark's name or file.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    splits: Annotated[Path | None, Option(metavar="FILE.npz", help="Export the folds and negatives.")] = None,
    data: Data = None,
) -> None:
    """Show a benchmark's data and folds."""
    from gnnbench.api import data_folder
    from gnnbench.data import describe as describing
    from gnnbench.data.prepare import prepare
    from gnnbench.spec.catalog import load_benchmark

    prepared = prepare(load_benchmark(benchmark), data_folder(data))
    if splits:
        describing.export_splits(prepared, splits)
    facts = describing.describe(prepared)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for key, value in facts.items():
        if value not in (None, "", {}):
            print(f"{key.replace('_', ' '):18}{_spelled(value)}")


def _spelled(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_spelled(item)}" for key, item in value.items())
    if isinstance(value, float):
        return f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)
