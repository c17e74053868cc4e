"""Finds, reads and writes benchmark and suite files."""

import re
from pathlib import Path
from typing import IO, Any

import yaml

from gnnbench.errors import InputError, unknown
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.user_sources import UserSource

# The wheel has the folder inside the package; a checkout has it beside the package.
_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "benchmarks" if (_PACKAGE / "benchmarks").is_dir() else _PACKAGE.parent / "benchmarks"
# A name such as tu:NCI1 stands for a file with these keys, which takes that set of the TU collection.
_TU_NAME = re.compile(r"tu:([\w-]+)")
_TU_KEYS = {
    "task": "graph",
    "features": {"scaling": "standard"},
    "protocol": {"kind": "cv", "folds": 10},
    "metric": "accuracy",
    "epochs": 300,
}


class _Loader(yaml.CSafeLoader):
    """Refuses a key that is given twice. PyYAML would silently keep the last value."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in keys[:at]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> yaml.SequenceNode:
        """Write a list as [a, b], since a table may have hundreds of feature columns."""
        return super().represent_sequence(tag, sequence, flow_style=True)


# PyYAML takes 1e-3 for text. The dumper needs the same rule, so that it quotes text that looks like such a number.
for _coder in (_Loader, _Dumper):
    _coder.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^-?\d*\.?\d+[eE][-+]?\d+$"), "-.0123456789")


def shipped() -> dict[str, Path]:
    return {file.stem: file for file in sorted(SHIPPED.glob("*.yaml"))}


def locate(name: str | Path, folder: Path = Path()) -> Path:
    """Return the file of a shipped name, or of a path that is relative to `folder`."""
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        return folder / Path(name).expanduser()
    if _TU_NAME.fullmatch(str(name)):
        return Path(name)
    if str(name) not in shipped():
        raise unknown("benchmark or suite", name, shipped())
    return shipped()[str(name)]


def parse_yaml(text: str | IO[bytes], where: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{where} is not valid YAML: {' '.join(str(error).split())}") from None


def read_yaml(file: Path) -> dict[str, Any]:
    if named := _TU_NAME.fullmatch(str(file)):
        return _TU_KEYS | {"data": {"source": "tu", "name": named[1]}}
    try:
        with file.open("rb") as stream:
            content = parse_yaml(stream, file)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{file} should hold `key: value` lines.")
    return content


def as_yaml(content: dict[str, Any]) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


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
