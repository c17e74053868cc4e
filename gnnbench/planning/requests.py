"""Expands names and suites into benchmarks, each with its budget. It imports no torch, so a typo fails at once."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gnnbench.data.dataset import Dataset
from gnnbench.errors import InputError, unknown
from gnnbench.spec import catalog
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.models import BUILT_IN
from gnnbench.spec.settings import DEFAULT_MODELS, DEFAULT_TRIALS, Budget, Execution, Suite

DEFAULTS = Budget(models=DEFAULT_MODELS, trials=DEFAULT_TRIALS, prune=True, seed=0)
COMMAND_ONLY = ("data", "out", *Execution.model_fields)
# In the tables that gnnbench writes, these columns say which result a row of hyperparameters belongs to.
ROW_LABELS = ("benchmark", "model", "trials", "fold", "result")


@dataclass(frozen=True)
class Request:
    benchmark: Benchmark
    budget: Budget
    folder: Path = Path()  # The paths of model files are relative to this.
    in_suite: bool = False  # A suite goes on when the data of one benchmark is missing.
    given: Dataset | None = None  # This is the data, if it was passed in Python.


def expand(targets: Sequence[Any], flags: Budget) -> list[Request]:
    requests = [request for target in targets or ["demo"] for request in _expand(target, flags)]
    for model in (model for request in requests for model in request.budget.models or ()):
        if isinstance(model, str) and ":" not in model and not model.endswith(".py") and model not in BUILT_IN:
            raise InputError(f"{unknown('model', model, BUILT_IN)} Others are named as ./my.py:MyNet or pyg:ChebConv.")
    for key, values in flags.set.items():
        if stray := next((value for value in values[1:] if isinstance(value, str) and "=" in value), None):
            raise InputError(f"'{stray}' is no value of {key}. Give each key its own --set.")
    return requests


def plain(given: Any) -> Any:
    """Convert NumPy's numbers and arrays to Python's, because pydantic would read NumPy's ints as floats."""
    if isinstance(given, dict):
        return {key: plain(value) for key, value in given.items()}
    if isinstance(given, list | tuple | range):
        return (tuple if isinstance(given, tuple) else list)(map(plain, given))
    return given.tolist() if isinstance(given, np.ndarray | np.generic) else given


def assignments_in(given: Any) -> Any:
    """Read `set`, which may be a row of a table such as hyperparameters.csv, as a pandas row or as a dictionary."""
    if not (hasattr(given, "to_dict") or (isinstance(given, dict) and {"benchmark", "model"} <= given.keys())):
        return given
    if getattr(given, "ndim", 1) != 1:
        raise InputError("set takes one row of a table, such as table.iloc[0].")
    import pandas as pd  # Whoever has a row has imported it already.

    # An empty cell is another model's key, and pandas has made floats of the whole numbers in such a column.
    row = plain(pd.Series(given, dtype=object).dropna().to_dict())
    params = json.loads(row.pop("params")) if isinstance(row.get("params"), str) else {}
    # The user may have added cells to change a value. A row of `Results.runs` also has many that are no settings.
    keys = [key for key in row if key in params or not (key in ROW_LABELS or "stage" in row)]
    keys = [key for key in keys if row[key] != params.get(key) and f"params.{key}" not in row]
    return params | {k: int(row[k]) if isinstance(row[k], float) and row[k].is_integer() else row[k] for k in keys}


def _locate(target: str | Path, folder: Path = Path()) -> Path:
    """Find a benchmark's or suite's file. For common slips, name the fix instead of the nearest shipped name."""
    name, file = str(target), folder / Path(target).expanduser()
    if name in catalog.shipped() or (file.suffix.lower() in (".yaml", ".yml") and file.exists()):
        return catalog.locate(target, folder)
    if "=" in name:
        hint = "Give each key its own --set."
    elif name in BUILT_IN or ".py:" in name or name.startswith("pyg:"):
        hint = "Models follow --models, with commas and no spaces: --models gcn,mlp."
    elif "," in name:
        hint = "Benchmarks are separated by spaces, or in a suite listed as [cora, enzymes]."
    elif Path(f"{file}.yaml").is_file():
        hint = f"Did you mean {name}.yaml?"
    elif file.is_file():
        hint = "`gnnbench new` writes a benchmark file for your data."
    else:
        return catalog.locate(target, folder)
    raise InputError(f"'{name}' is no benchmark or suite. {hint}")


def _expand(target: Any, flags: Budget) -> list[Request]:
    if not isinstance(target, str | Path):
        from gnnbench.data.user.memory import InMemory, from_pyg

        wrapped = target if isinstance(target, InMemory) else from_pyg(target)
        return [Request(wrapped.benchmark, flags.over(DEFAULTS), given=wrapped.dataset)]
    file = _locate(target)
    content = catalog.read_yaml(file)
    if "benchmarks" in content and (key := next((key for key in COMMAND_ONLY if key in content), None)):
        raise InputError(f"{file}: a suite says what to run, not where. Give '{key}' to the command, as --{key}.")
    if not catalog.is_suite(content):
        return [Request(catalog.load_benchmark(file), flags.over(DEFAULTS))]
    suite, requests = Suite.parse(content, str(file)), []
    for entry in suite.benchmarks:
        located = _locate(entry.benchmark, file.parent)
        if located.resolve() == file.resolve():
            raise InputError(f"{file} names itself. A suite lists benchmarks.")
        budget = flags.over(entry).over(suite).over(DEFAULTS)
        requests.append(Request(catalog.load_benchmark(located), budget, Path() if flags.models else file.parent, True))
    return requests
