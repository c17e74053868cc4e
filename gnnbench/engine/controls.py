"""Runs of the models that are fitted in one go."""

import numpy as np
import torch

from gnnbench.engine.plans import Outcome, Run
from gnnbench.models.base import Control
from gnnbench.ops.seeding import seed_everything
from gnnbench.tasks.problem import Problem


def fit(control: Control, problem: Problem, run: Run) -> Outcome:
    split, val, target = run.split, run.split.val, problem.target
    items = val.items if split.test_items is None else np.concatenate([val.items, split.test_items])
    with control.loaded():
        seed_everything(run.seed)
        torch.cuda.manual_seed(run.seed)  # A user's `fit` may take its work to the GPU.
        found = control.predict(problem, split, run.params, items).astype(np.float32)
    if not np.isfinite(found).all():
        return Outcome("diverged", "its predictions are NaN or infinite")
    (scores, test), scaler = np.split(found, [len(val.items)]), target.fit_scaler(split.train.labels)
    outputs = torch.tensor(scores)[None]
    truth = target.truth([val.labels], scaler[None], outputs.device)
    metric, loss = truth.metric(problem.metric, outputs).item(), truth.loss(outputs).item()
    predictions = None if split.test_items is None else target.predictions(test, scaler)
    return Outcome("ok", val=metric, val_loss=loss, predictions=predictions)
