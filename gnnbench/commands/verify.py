from typing import Annotated

import typer
from typer import Option

from gnnbench.commands.options import Data, Device, MovedBenchmarks, MovedModels, Out
from gnnbench.errors import InputError

SHOWN_PROBLEMS = 20


def verify(
    out: Out,
    all: Annotated[bool, Option("--all", help="Replay every pack.")] = False,
    sample: Annotated[int | None, Option(metavar="N", help="Packs to replay (20); 0 only audits.")] = None,
    data: Data = None,
    device: Device = "auto",
    models: MovedModels = None,
    benchmarks: MovedBenchmarks = None,
) -> None:
    """Check every current score, and train a sample of packs again to compare. Exits 1 if anything is amiss."""
    if all and sample is not None:
        raise InputError("--all contradicts --sample. Drop one of them.")
    from gnnbench import api
    from gnnbench.messages import say, warn

    count = None if all else api.DEFAULT_SAMPLE if sample is None else sample
    found = api.verify(out, sample=count, data=data, device=device, models=models, benchmarks=benchmarks or ())
    print(found.table.to_string(index=False), flush=True)
    for note in found.notes:
        say(note)
    if found.differences:
        say("\n  ".join(["Some replays are not identical, in an environment that differs:", *found.differences]))
        if found.p is None:
            say("Too few scores differ by more than rounding for a statistical test." + " Try --all." * (not all))
        else:
            say(f"Signed-rank tests of stored against replayed scores: the smallest corrected p is {found.p:.2g}.")
    for problem in found.problems[:SHOWN_PROBLEMS]:
        warn(problem)
    if not found.ok:
        warn(f"Not verified. Problems: {len(found.problems):,}.")
        raise typer.Exit(1)
    runs, replayed, identical = (found.table[column].sum() for column in ("runs", "replayed", "identical"))
    say(f"Verified: {runs:,} runs audited, {replayed:,} replayed, {identical:,} of these identical to the bit.")
