"""Runs of the models that are fitted in one go."""

import numpy as np
import torch

from gnnbench.engine.plans import Outcome, Run
from gnnbench.models.base import Control
from gnnbench.tasks.problem import Problem
from gnnbench.tasks.targets import Labeller


def fit(control: Control, problem: Problem, run: Run) -> Outcome:
    split, val = run.split, run.split.val
    items = val.items if split.test_items is None else np.concatenate([val.items, split.test_items])
    scores, test = np.split(control.predict(problem, split, run.params, items).astype(np.float32), [len(val.items)])
    outputs, targets = torch.tensor(scores)[None], Labeller(problem, [split], torch.device("cpu")).of([val.labels])
    metric, loss = targets.metric(problem.metric, outputs).item(), targets.loss(outputs).item()
    return Outcome("ok", val=metric, val_loss=loss, predictions=None if split.test_items is None else test)
