"""Runs of the models that are fitted in one go."""

import numpy as np
import torch

from gnnbench.engine.plans import Outcome, Run
from gnnbench.models.base import Control
from gnnbench.tasks.problem import Problem


def fit(control: Control, problem: Problem, run: Run) -> Outcome:
    split, val, target = run.split, run.split.val, problem.target
    items = val.items if split.test_items is None else np.concatenate([val.items, split.test_items])
    scores, test = np.split(control.predict(problem, split, run.params, items).astype(np.float32), [len(val.items)])
    outputs = torch.tensor(scores)[None]
    truth = target.truth([val.labels], target.fit_scaler(split.train.labels)[None], outputs.device)
    metric, loss = truth.metric(problem.metric, outputs).item(), truth.loss(outputs).item()
    return Outcome("ok", val=metric, val_loss=loss, predictions=None if split.test_items is None else test)
