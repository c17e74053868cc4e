"""Finds and reads benchmark and suite files, shipped or the user's."""

import re
from pathlib import Path
from typing import Any

import yaml

from gnnbench.errors import InputError, unknown
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.user_sources import UserSource

# The wheel has the folder inside the package; a checkout has it beside the package.
_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "benchmarks" if (_PACKAGE / "benchmarks").is_dir() else _PACKAGE.parent / "benchmarks"


class _Loader(yaml.CSafeLoader):
    """PyYAML's own reads 1e-3 as text, and lets the last of two equal keys win."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in keys[:at]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^-?\d*\.?\d+[eE][-+]?\d+$"), "-.0123456789")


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
        with file.open("rb") as stream:
            content = yaml.load(stream, _Loader)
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
