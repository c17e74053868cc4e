"""Checks and times gnnbench on a GPU, and writes one Markdown file: python -m benchmarks.gpu

It needs the real data sets, which it downloads unless GNNBENCH_DATA names their folder. Whatever has not finished
when the time is up is reported as such.
"""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Annotated

import pandas as pd
import psutil
import torch
import typer

import gnnbench
from benchmarks.speed.cases import CASES
from gnnbench.store import ledger
from gnnbench.verification import agreement

COMMAND = (
    "run cora enzymes cora-link --models gcn,gat,gin,pyg:ChebConv --set ChebConv.K=2"
    " --trials 4 --seeds 2 --folds 2 --epochs 20 --no-mlflow"
)
LARGEST_GAP = 0.15  # between a row's mean validation scores on the two devices, which draw other dropout masks


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    text: str  # Markdown


def python(arguments: list[str], deadline: float) -> tuple[bool, str]:
    """Run Python until the deadline at the latest, and return whether it succeeded and all that it printed."""
    with TemporaryFile("w+") as log:
        process = psutil.Popen([sys.executable, *arguments], stdout=log, stderr=subprocess.STDOUT)
        try:
            code, ending = process.wait(max(deadline - time.monotonic(), 0)), ""
        except psutil.TimeoutExpired:
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            code, ending = 1, "\nStopped: the time was up."
        log.seek(0)
        return code == 0, log.read() + ending


def quoted(output: str, lines: int) -> str:
    return "```text\n" + "\n".join(output.strip().splitlines()[-lines:]) + "\n```"


def markdown(table: pd.DataFrame) -> str:
    rows = [list(table.columns), ["---"] * table.shape[1], *table.round(2).astype(object).fillna("").values.tolist()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def gpu_tests(deadline: float) -> Check:
    # Only these folders are collected, since the other tests need libraries that a GPU host may lack.
    options = ["-m", "gpu", "-q", "--tb=line", "--disable-warnings", "tests/engine", "tests/ops"]
    passed, output = python(["-m", "pytest", *options], deadline)
    return Check("The `gpu` tests", passed, quoted(output, 1 if passed else 40))


def command(out: Path, device: str, deadline: float) -> Check:
    passed, output = python(["-m", "gnnbench", *COMMAND.split(), "--device", device, "--out", str(out)], deadline)
    # A user's model may have to run alone, and it says so too. Anything else that a pack says is a fallback.
    remarks = [line for line in output.splitlines() if re.search(r" runs \w+: |worker died|one at a time|Triton", line)]
    passed = passed and all(line.startswith("ChebConv") for line in remarks)
    shown = "\n".join(["No built-in model fell back.", *remarks]) if passed else output
    return Check(f"The command on `{device}`", passed, quoted(shown, 60))


def verification(out: Path, deadline: float) -> Check:
    passed, output = python(["-m", "gnnbench", "verify", str(out), "--device", "cuda"], deadline)
    return Check("`verify`", passed, quoted(output, 1 if passed else 40))


def comparison(gpu: Path, cpu: Path) -> Check:
    """Both devices try the same trials, so their validation scores can be compared in pairs."""
    if not all((folder / ledger.FILE).exists() for folder in (gpu, cpu)):
        return Check("Scores beside a CPU's", False, "One of the commands left no results.")
    keys = ["benchmark", "model", "stage", "fold", "seed"]
    pairs = gnnbench.load(gpu).runs.merge(gnnbench.load(cpu).runs, "outer", keys, suffixes=(" on the GPU", " on a CPU"))
    trials, finals = (pairs[pairs["stage"] == stage] for stage in ("search", "final"))
    val, test = (["val on the GPU", "val on a CPU"], ["test on the GPU", "test on a CPU"])
    table = trials.groupby(keys[:2])[val].mean().join(finals.groupby(keys[:2])[test].mean())
    gaps = [agreement.gap(on_gpu, on_cpu, 1) for on_gpu, on_cpu in trials[val].values]
    p, largest = (
        agreement.p_values({"all": gaps}).get("all", 1),
        (table[val[0]] - table[val[1]]).abs().max(skipna=False),
    )
    text = (
        f"Over {len(gaps)} paired trials, Wilcoxon's p is {p:.2g}, and a row's means differ by at most {largest:.3f}."
    )
    passed = bool(p >= agreement.LEVEL and largest <= LARGEST_GAP)
    return Check("Scores beside a CPU's", passed, f"{text}\n\n{markdown((100 * table).reset_index())}")


def speed(deadline: float) -> Check:
    cases = sorted(CASES, key=lambda name: CASES[name].cuda.trials > 0 or "mnist" in name)  # The long ones go last.
    passed, output = python(["-m", "benchmarks.speed", *cases, "--device", "cuda", "--peers", "plain"], deadline)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith('{"case"')]
    text = markdown(pd.DataFrame(rows)) if rows else ""
    if missing := cases[len(rows) :]:
        text += f"\n\nNot measured: {', '.join(missing)}.\n\n{quoted(output, 1 if 'time was up' in output else 20)}"
    return Check("Speed", passed or (bool(rows) and "time was up" in output), text.strip())


def main(
    output: Annotated[Path, typer.Option(help="The file to write.")] = Path("gpu-results.md"),
    minutes: Annotated[float, typer.Option(help="Stop whatever is still running after this time.")] = 9.5,
) -> None:
    if not torch.cuda.is_available():
        sys.exit("torch finds no GPU here. `gnnbench doctor` says why.")
    start = time.monotonic()
    deadline = start + 60 * minutes
    with TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        os.environ.setdefault("TRITON_CACHE_DIR", f"{folder}/triton")
        gpu, cpu = Path(folder, "gpu"), Path(folder, "cpu")
        # Nothing is timed yet, so the checks can share the machine.
        tests, on_cpu = threads.submit(gpu_tests, deadline), threads.submit(command, cpu, "cpu", deadline)
        checks = [command(gpu, "cuda", deadline), verification(gpu, deadline), tests.result(), on_cpu.result()]
        checks += [comparison(gpu, cpu), speed(deadline)]
    machine = f"torch {torch.__version__} and {psutil.cpu_count()} cores"
    lines = [
        f"## On one {torch.cuda.get_device_name()}",
        f"`python -m benchmarks.gpu` took {time.monotonic() - start:.0f} s with {machine}. Its command is:",
        f"```sh\ngnnbench {COMMAND}\n```",
        *(f"### {check.name}: {'passed' if check.passed else 'FAILED'}\n\n{check.text}" for check in checks),
    ]
    output.write_text("\n\n".join(lines) + "\n", "utf-8")
    print(*(f"{'passed' if check.passed else 'FAILED'}  {check.name}" for check in checks), f"See {output}.", sep="\n")
    raise typer.Exit(not all(check.passed for check in checks))


if __name__ == "__main__":
    typer.run(main)
