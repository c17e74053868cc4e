"""The first promise: a program that follows the released manual keeps working.

These tests read the manual of commit 352dfb0. When one of them fails, change gnnbench and not the test.
"""

import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest
import typer

import gnnbench
from gnnbench.cli import app
from gnnbench.models.registry import MODELS
from gnnbench.planning.requests import expand
from gnnbench.spec import catalog
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.settings import Budget

COMMANDS = typer.main.get_command(app).commands
# The manual also shows these options of Dask, Slurm, Docker and torch's installer.
OF_OTHER_PROGRAMS = """--host --nthreads --memory-limit --tls-ca-file --tls-cert --tls-key --gres
--gpus --rm --user --network --build-arg --index-url"""


@pytest.fixture(scope="module")
def manual(unpack, tmp_path_factory):
    folder = unpack("manual", tmp_path_factory.mktemp("manual"))
    return {page.name: page.read_text(encoding="utf-8") for page in sorted(folder.rglob("*.md"))}


def blocks(page, languages):
    return [
        (language, code)
        for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page, re.M | re.S)
        if language in languages
    ]


def first_cells(page):
    """List what is written as code in the first column of the page's tables."""
    return [name for cell in re.findall(r"^\| (.*?) \|", page, re.M) for name in re.findall(r"`(.*?)`", cell)]


def section(page, heading):
    return re.search(rf"^#+ {heading}\n(.*?)^##", page, re.M | re.S)[1]


def options_of(name):
    return {"--help", *(option for each in COMMANDS[name].params for option in each.opts + each.secondary_opts)}


def options_in(text):
    return set(re.findall(r"(?<![\w-])(--[a-z][\w-]*|-o\b)", text))


@pytest.mark.parametrize("page", ["your-layer.md", "your-data.md", "reference.md"])
def test_the_examples_run_in_order_in_an_empty_folder(manual, page, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, code in blocks(manual[page], ("bash", "python")):
        if language == "python":
            monkeypatch.setitem(sys.modules, "__main__", script := ModuleType("__main__"))
            exec(compile(code, page, "exec"), vars(script))
            continue
        for part in re.split(r"^(gnnbench .*)\n", code, flags=re.M):
            if part.startswith("gnnbench "):
                command(part)
            else:
                subprocess.run(["bash", "-ec", part], check=True)
    folders = [file.parent for file in tmp_path.glob("*/leaderboard.csv")]
    assert folders and all(gnnbench.load(folder).complete for folder in folders)


def test_the_examples_that_read_results_run(manual, study, command):
    Path("out").rename("OUT")
    Path("export").rename("OTHER")
    (_, lines), (_, python) = blocks(manual["reports.md"], ("", "python"))
    for line in lines.splitlines():
        command(line.partition("   ")[0])  # An explanation follows each command.
    assert Path("table.tex").is_file() and Path("shared/results.json").is_file()
    exec(python, {"gnnbench": gnnbench})
    found = gnnbench.verify("OUT", sample=0, models=["./my.py:Net", "./my.py:MixConv"], benchmarks="suite.yaml")
    ((_, python),) = blocks(manual["reproducibility.md"], ("python",))
    assert eval(python.splitlines()[-1], {"found": found})[:2] == (True, [])


def test_every_command_exists_with_the_options_that_it_is_shown_with(manual):
    text = "\n".join(manual.values())
    code = [code for _, code in blocks(text, ("", "sh", "bash", "console", "text"))] + re.findall(r"`[^`\n]+`", text)
    shown = re.findall(r"(?:^|`|\$ |bin/)gnnbench ([a-z]+)\b([^`\n]*)", "\n".join(code), re.M)
    shown += [("run", cell) for cell in first_cells(manual["reference.md"]) if cell.startswith("--")]
    assert len({name for name, _ in shown}) == 11
    assert [(name, option) for name, rest in shown for option in options_in(rest) - options_of(name)] == []
    known = options_in(OF_OTHER_PROGRAMS).union(*map(options_of, COMMANDS))
    assert options_in(text) - known == set()


def test_every_python_name_exists_with_its_arguments(manual):
    text = "\n".join(manual.values())
    for name in set(re.findall(r"\bgnnbench(?:\.\w+)+", text)):
        assert callable(pkgutil.resolve_name(name)), name
    signatures = re.findall(r"`(\w+)\(([^`]*)\)`", "\n".join(f"`{c}`" for c in first_cells(manual["reference.md"])))
    assert len(signatures) == 7
    for name, shown in signatures:
        parameters = inspect.signature(getattr(gnnbench, name)).parameters
        by_position, _, by_name = (re.findall(r"(?<![*=\w])\w+", part) for part in shown.partition("*"))
        assert list(parameters)[: len(by_position)] == by_position, name
        assert set(by_name) - {"folders"} <= parameters.keys(), name


def test_every_model_hyperparameter_benchmark_and_variable_exists(manual):
    keys = {key for model in MODELS.values() for task in model.tasks for key in model.keys(task)}
    shown = {*first_cells(manual["models.md"]), *re.findall(r"`(\w+)` \((?:node )?\d", manual["models.md"])}
    assert len(shown) > 45 and shown <= keys | MODELS.keys()
    suites = first_cells(section(manual["reference.md"], "Suites"))
    benchmarks = first_cells(section(manual["benchmarks.md"], "The shipped benchmarks"))
    assert len(benchmarks) > 20 and {*suites, *benchmarks} <= catalog.shipped().keys()
    file_keys = first_cells(section(manual["benchmarks.md"], "The benchmark file"))
    assert len(file_keys) > 10 and set(file_keys) <= Benchmark.model_fields.keys()
    source = "".join(file.read_text(encoding="utf-8") for file in Path(gnnbench.__file__).parent.rglob("*.py"))
    variables = re.findall(r"GNNBENCH_\w+", manual["reference.md"])
    assert len(variables) > 6 and [name for name in variables if name not in source] == []


def test_the_yaml_examples_are_read(manual, study):
    Path("papers.yaml").rename("my-data.yaml")
    examples = [code for page in manual.values() for _, code in blocks(page, ("yaml",))]
    examples.append(blocks(manual["your-layer.md"], ("text",))[-1][1])
    found = []
    for code in examples:
        Path("example.yaml").write_text(code)
        found.append([request.benchmark.task for request in expand(["example.yaml"], Budget())])
    assert found == [["graph"], ["node", "graph", "node"], ["node", "graph"]]
