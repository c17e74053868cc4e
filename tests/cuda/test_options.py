"""The training options under the rules of real graph capture."""

import pytest
import toys
from engine.test_options import EVERY, PLATEAU

from gnnbench.engine import jobs

pytestmark = pytest.mark.nullgpu


@pytest.mark.parametrize(("task", "columns"), [("node", 0), ("graph", 0), ("graph", 4), ("link", 0)])
def test_every_training_option_is_captured(task, columns, counted):
    metric = "roc_auc" if columns else None
    plans = [
        toys.plan("gcn", task, each, 4, metric=metric, columns=columns) for each in ([EVERY, {}, PLATEAU], [EVERY])
    ]
    packs = [pack for pieces in jobs.run_job(plans, "cuda")[0] for pack in pieces]
    assert [(pack.path, pack.note) for pack in packs] == [("packed", ""), ("alone", "")]
    assert counted().captures >= 4
