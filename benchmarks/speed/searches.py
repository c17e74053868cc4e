"""Times the default search beside release 0.1.0's: python -m benchmarks.speed.searches DIR [CASE ...] [--repeats N]

Both sides run the whole command on the inner hold-outs of three folds, so each time comes with a score that no test
part has touched. Each repeat has another seed. What DIR already holds is not measured again.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

import gnnbench
from gnnbench.api import data_folder

RELEASE, ROOT = "352dfb0", Path(__file__).parents[2]
CASES = {  # the model, and the target
    "enzymes": ("gin", 4),
    "imdb-binary": ("gin", 4),
    "proteins": ("gin", 4),
    "cora-cv": ("gcn", 3),
    "cora-link": ("gcn", 3),
    "minesweeper": ("gcn", 3),
}


def python(source: Path, *arguments: object) -> None:
    environment = os.environ | {"PYTHONPATH": str(source)}
    command = [sys.executable, "-P", *map(str, arguments)]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)


def measured(source: Path, benchmark: object, model: str, seed: int, out: Path) -> dict[str, float]:
    if not (timing := out / "seconds.txt").exists():
        command = [ROOT / "benchmarks/inner.py", "run", benchmark, "--models", model, "--folds", 3, "--no-mlflow"]
        python(source, *command, "--dry-run", "--out", out)  # This fills the cache of decoded data.
        out.mkdir()  # An interrupted measurement must not be resumed.
        start = time.perf_counter()
        python(source, *command, "--seed", seed, "--out", out)
        timing.write_text(str(time.perf_counter() - start))
    return {"seconds": float(timing.read_text()), "score": 100 * gnnbench.load(out).leaderboard()["mean"].iloc[0]}


def main(
    folder: Path, cases: Annotated[list[str] | None, typer.Argument(help=", ".join(CASES))] = None, repeats: int = 3
) -> None:
    folder, rows = folder.resolve(), []
    if not (release := folder / RELEASE).exists():
        subprocess.run(["git", "clone", "-qn", ROOT, release], check=True)
        subprocess.run(["git", "-C", release, "checkout", "-q", RELEASE], check=True)
    for seed in range(repeats):
        for name in cases or CASES:
            (model, target), benchmark = CASES[name], folder / "minesweeper.yaml" if name == "minesweeper" else name
            if isinstance(benchmark, Path) and not benchmark.exists():
                npz = f"{data_folder(None)}/minesweeper/raw/minesweeper.npz"
                python(release, "-m", "gnnbench", "new", benchmark, "--npz", npz, "--metric", "roc_auc")
            old, new = (
                measured(source, benchmark, model, seed, folder / f"{name}-{side}-{seed}")
                for side, source in (("old", release), ("new", ROOT))
            )
            row = {"case": name, "old seconds": old["seconds"], "seconds": new["seconds"], "target": target}
            rows.append(
                row | {"ratio": old["seconds"] / new["seconds"], "old score": old["score"], "score": new["score"]}
            )
            print(rows[-1], file=sys.stderr, flush=True)
    groups = pd.DataFrame(rows).groupby("case", sort=False)
    print(groups.median().assign(**groups[["old score", "score"]].mean()).round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
