from dataclasses import replace

import numpy as np
import pytest
from own_models import model_of, plan, train

from gnnbench.data.prepare import prepare
from gnnbench.planning.evaluator import Evaluator
from gnnbench.planning.requests import expand
from gnnbench.planning.resolve import resolve
from gnnbench.planning.variants import variants
from gnnbench.spec.catalog import SHIPPED, load_benchmark
from gnnbench.spec.settings import Budget
from gnnbench.tasks.problem import Part, Shape

FOLDER = SHIPPED / "tutorials"


def test_the_superpixel_model_has_the_tutorials_size():
    model = model_of(f"{FOLDER}/images.py:TanhGcn")
    with model.loaded():
        module = model.build(Shape("graph", features=1, outputs=10), model.defaults("graph"))
    assert sum(parameter.numel() for parameter in module.parameters()) == 13_898


@pytest.mark.parametrize(
    ("reference", "task"),
    [
        *(("stacks.py:GcnStack", "node"), ("stacks.py:GinStack", "graph"), ("images.py:TanhGcn", "graph")),
        *(("citations.py:SmallGcn", "node"), ("citations.py:AutoEncoder", "link")),
        *((f"layers.py:{name}", task) for name in ("NormalisedConv", "SumConv") for task in ("node", "graph")),
    ],
)
def test_a_model_learns(reference, task):
    (outcome,), _, _ = train(plan(model_of(f"{FOLDER}/{reference}"), task, runs=1, epochs=12))
    assert outcome.status == "ok", outcome.reason
    assert outcome.curves[-3:, 0].mean() < outcome.curves[0, 0]


def test_the_cnn_learns_from_pixel_grids():
    evaluator, pack = (
        Evaluator(prepare(load_benchmark("digits-graph"), None)),
        plan(model_of(f"{FOLDER}/images.py:Cnn"), "graph"),
    )
    split = evaluator.split(0, "search")
    split = replace(split, train=Part(split.train.items[:320], split.train.labels[:320]))
    run = replace(pack.runs[0], split=split, params=pack.runs[0].params | {"side": 8, "batch_size": 32})
    (outcome,), _, _ = train(replace(pack, problem=evaluator.problem, runs=[run]))
    assert np.max(outcome.curves[:, 2]) > 0.7


def test_each_entry_of_the_suite_has_a_baseline_and_valid_settings():
    requests = expand(["tutorials"], Budget())
    assert len(requests) == 8
    for request in requests:
        specs = [resolve(given, request.folder, {}) for given in request.budget.models]
        assert [spec.model.is_user_code for spec in specs] == [True] * (len(specs) - 1) + [False]
        for spec in specs:
            (variant,) = variants(spec, spec.model, request.benchmark, request.budget)
            assert variant.tunable == bool(request.budget.trials)
