"""PyG's layers take the paths that the guide lists, and a pack of each equals its runs alone."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from own_models import assert_as_alone, model_of, plan, train
from torch_geometric.nn import conv

from gnnbench.errors import InputError
from gnnbench.planning.resolve import resolve
from gnnbench.usercode.layer import UserLayer

GUIDE = (Path(__file__).parents[2] / "docs" / "your-layer.md").read_text()
ROWS = re.findall(r"^\| (`.*`) \| (packed) \| (packed|trials) \| (packed|trials) \|$", GUIDE, re.MULTILINE)
PATHS = {name: paths for names, *paths in ROWS for name in re.findall(r"`(\w+)`", names)}
ARGUMENTS = {"K": 2, "alpha": 0.1, "dim": 2, "kernel_size": 2, "hidden_channels": 4}
QUICK = ("GATConv", "TransformerConv", "GMMConv", "GENConv", "MFConv")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in PATHS]
)
def test_a_layer_takes_the_listed_path(name):
    model = model_of(f"pyg:{name}", **ARGUMENTS)
    given = {key: value for key, value in ARGUMENTS.items() if key in model.constructor.required}
    for task, expected in zip(("node", "graph", "link"), PATHS[name], strict=True):
        pack = plan(
            model, task, runs=2, epochs=2, norm="none", **given, **{"hide_targets": True} if task == "link" else {}
        )
        if expected == "trials":
            split = replace(pack.runs[0].split, test_items=None)
            pack = pack.of([replace(run, split=split) for run in pack.runs])
        outcomes, path, note = train(pack)
        assert (path, "share their batches" in note) == ("packed", expected == "trials"), (task, note)
        assert [outcome.status for outcome in outcomes] == ["ok", "ok"]
        if expected == "packed" and task != "link":  # On links a pack draws other negatives.
            assert_as_alone(pack, outcomes)


def test_the_guide_names_every_layer_that_fits():
    assert set(QUICK) <= PATHS.keys()
    for name in conv.__all__:
        try:
            model = resolve(f"pyg:{name}", Path(), {key: (value,) for key, value in ARGUMENTS.items()}).model
        except InputError:
            continue
        assert not isinstance(model, UserLayer) or f"`{name}`" in GUIDE, name
