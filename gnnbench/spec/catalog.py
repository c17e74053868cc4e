"""Finds and reads benchmark and suite files, shipped or the user's."""

from pathlib import Path
from typing import Any

import yaml

from gnnbench.errors import InputError, unknown
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.user_sources import UserSource

# The wheel has the folder inside the package; a checkout has it beside the package.
_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "benchmarks" if (_PACKAGE / "benchmarks").is_dir() else _PACKAGE.parent / "benchmarks"


def shipped() -> dict[str, Path]:
    return {file.stem: file for file in sorted(SHIPPED.glob("*.yaml"))}


def locate(name: str | Path, folder: Path = Path()) -> Path:
    """The file behind a shipped name, or a path relative to `folder`."""
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        return folder / Path(name).expanduser()
    if str(name) not in shipped():
        raise unknown("benchmark or suite", name, shipped())
    return shipped()[str(name)]


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        content = yaml.load(file.read_bytes(), yaml.CSafeLoader)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{file} should hold `key: value` lines.")
    return content


def is_suite(content: dict[str, Any]) -> bool:
    return "data" not in content and "task" not in content


def load_benchmark(name: str | Path) -> Benchmark:
    file = locate(name)
    content = read_yaml(file)
    if is_suite(content):
        raise InputError(f"'{name}' is a suite, not a benchmark. `gnnbench list` shows both.")
    benchmark = Benchmark.parse({"name": file.stem} | content, str(file))
    if isinstance(benchmark.data, UserSource):
        return benchmark.model_copy(update={"data": benchmark.data.anchored(file.resolve().parent)})
    return benchmark
