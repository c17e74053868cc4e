"""A data source is one class and one line in the table of sources."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from data_cases import benchmark, path

from gnnbench.data.dataset import Dataset
from gnnbench.data.prepare import prepare
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark
from gnnbench.spec.sources import SOURCES


class Chain(BuiltinSource):
    nodes: int = 30

    def tasks(self):
        return ("node",)

    def raw_files(self):
        return None

    def read(self, folder):
        return Dataset(path(self.nodes), np.arange(self.nodes) % 2)


def test_one_line_makes_a_source_usable_with_its_options(monkeypatch):
    monkeypatch.setitem(sys.modules, "chain", sys.modules[__name__])
    monkeypatch.setitem(SOURCES, "chain", "chain:Chain")
    for options, nodes in [({}, 30), ({"nodes": 40}, 40)]:
        case = benchmark("node", {"kind": "cv"}, data={"source": "chain"} | options)
        assert case.model_dump()["data"] == {"source": "chain", "nodes": nodes}
        assert len(prepare(case, None).dataset.y) == nodes


@pytest.mark.parametrize(
    ("task", "protocol", "data", "message"),
    [
        ("node", "cv", "cora", "data: write it as {source: NAME"),
        ("node", "cv", {"source": "planetod"}, "Did you mean 'planetoid'"),
        ("node", "cv", {"source": "planetoid"}, "data.name: this key is required"),
        ("node", "cv", {"source": "digits", "from": "knn"}, "Did you mean 'form'"),
        ("graph", "cv", {"source": "planetoid", "name": "Cora"}, "Set task to node or link"),
        ("graph", "errica", {"source": "tu", "name": "MUTAG"}, "folds are for ENZYMES"),
        ("link", "heart", {"source": "planetoid", "name": "CiteSeer", "largest_component": True}, "whole of CiteSeer"),
    ],
)
def test_a_slip_in_the_source_is_named(task, protocol, data, message):
    with pytest.raises(InputError, match=message):
        benchmark(task, {"kind": protocol}, data=data)


def test_no_source_imports_the_module_that_loads_it_or_a_slow_library():
    code = (
        "import pkgutil, sys; from gnnbench.spec.sources import SOURCES;"
        "[*map(pkgutil.resolve_name, SOURCES.values())];"
        "print(*{'gnnbench.spec.benchmark', 'torch', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_a_benchmark_keeps_its_options_in_another_process():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).model_dump()['data']['name'])"
    assert (
        subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(load_benchmark("cora"))) == b"Cora\n"
    )
