"""PyG's layers take the paths that the guide lists, and a pack of each equals its runs alone."""

import re
from pathlib import Path

import pytest
from own_models import assert_as_alone, model_of, plan, train
from torch_geometric.nn import conv

from gnnbench.errors import InputError
from gnnbench.planning.resolve import resolve

GUIDE = (Path(__file__).parents[2] / "docs" / "your-layer.md").read_text()
ROWS = re.findall(r"^\| (`.*`) \| (packed|alone) \| (packed|alone) \| (packed|alone) \|$", GUIDE, re.MULTILINE)
PATHS = {name: paths for names, *paths in ROWS for name in re.findall(r"`(\w+)`", names)}
ARGUMENTS = {"K": 2, "alpha": 0.1, "dim": 2, "kernel_size": 2, "hidden_channels": 4}
QUICK = ("GATConv", "TransformerConv", "GMMConv", "GENConv")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in PATHS]
)
def test_a_layer_takes_the_listed_path(name):
    model = model_of(f"pyg:{name}", **ARGUMENTS)
    given = {key: value for key, value in ARGUMENTS.items() if key in model.constructor.required}
    for task, expected in zip(("node", "graph", "link"), PATHS[name], strict=True):
        pack = plan(model, task, runs=2, epochs=2, norm="none", **given)
        outcomes, path, note = train(pack)
        assert (path, bool(note)) == (expected, expected == "alone"), (task, note)
        assert [outcome.status for outcome in outcomes] == ["ok", "ok"]
        if path == "packed" and task != "link":  # On links a pack draws other negatives.
            assert_as_alone(pack, outcomes)


def test_the_guide_names_every_layer_that_fits():
    assert set(QUICK) <= PATHS.keys()
    for name in conv.__all__:
        try:
            fits = resolve(f"pyg:{name}", Path(), {key: (value,) for key, value in ARGUMENTS.items()}).model is not None
        except InputError:
            fits = False
        assert not fits or f"`{name}`" in GUIDE, name
