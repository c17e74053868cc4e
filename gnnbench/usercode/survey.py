"""Tries a user's model on an excerpt of its data before any training, to learn what its signatures cannot show."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, cast
from unittest.mock import patch

import torch
from torch import Tensor, nn

from gnnbench.models.base import Hyper, Model
from gnnbench.tasks.problem import Problem
from gnnbench.usercode.adapters import LayerAdapter, LinkAdapter, ModelAdapter
from gnnbench.usercode.files import files_read
from gnnbench.usercode.fitted import UserFitted
from gnnbench.usercode.inputs import Unrequested, WatchedData
from gnnbench.usercode.isolation import separate_randomness
from gnnbench.usercode.model import UserCode
from gnnbench.usercode.network import UserNetwork
from gnnbench.usercode.outputs import ending_of, is_loss_term
from gnnbench.usercode.parts import methods_of, optimisers_of, unused_methods, unused_outputs, unused_terms
from gnnbench.usercode.rehearsal import Rehearsal
from gnnbench.usercode.signatures import PYG_NAMES, parameters
from gnnbench.usercode.whole import UserModel

# PyG's layers have optional arguments with these names, which hold no data, and many users' layers copy them.
_NO_DATA = re.compile(r"size|batch_size|dim_size|ptr|lambda_max|edge_type|pairs|(return|num)_\w+")


@dataclass(frozen=True)
class Survey:
    model: Model  # a copy that knows what was found, and is bound to the problem
    unused: tuple[str, ...] = ()  # Each describes a part that training would never use.
    remarks: tuple[tuple[str, str], ...] = ()  # Each has a subject, and says how a part is used.


@dataclass
class _Step:
    """What one training step has shown. If the model fails in it, training will report the error."""

    module: nn.Module | None = None  # the user's own
    called: set[str] = field(default_factory=set)
    seen: dict[str, Any] = field(default_factory=dict)  # what the model returned, its embeddings and its scores
    loss: Tensor | None = None
    error: BaseException | None = None


def survey(model: UserCode, problem: Problem, settings: Sequence[Hyper]) -> Survey:
    """The first of the `settings` is the recipe. The files that the model reads with any of them count."""
    rehearsal, found = Rehearsal(problem), list[Survey]()
    bound = model.bound(rehearsal.task, rehearsal.train)

    def use() -> None:
        found.clear()
        for params in settings:
            with suppress(Exception, SystemExit), separate_randomness(), redirect_stdout(sys.stderr):
                found.append(_surveyed(copy(bound), rehearsal, params))

    files = files_read(use)
    first = found[0] if found else Survey(bound)
    surveyed, endings = cast(UserCode, first.model), {cast(UserCode, each.model).ending for each in found}
    surveyed.files, surveyed.problem = files, problem
    surveyed.ending = endings.pop() if len(endings) == 1 else ""
    if isinstance(surveyed, UserModel):
        surveyed.requested = surveyed.requested.union(*(getattr(each.model, "requested", ()) for each in found))
    return first


def _surveyed(model: UserCode, rehearsal: Rehearsal, params: Hyper) -> Survey:
    shape, target = rehearsal.task.shape, rehearsal.task.problem.target
    if isinstance(model, UserFitted):
        with model.imported():
            model.built(shape, params)
        return Survey(model)
    assert isinstance(model, UserNetwork)
    if isinstance(model, UserModel):
        _learn_forward(model, rehearsal, params)
    WatchedData.reads.clear()
    with _tried(model, rehearsal, params) as step:
        assert step.module is not None
        wiring, is_layer = model.wiring(shape), not isinstance(model, UserModel)
        unused = [*_unused_arguments(model, step.module, rehearsal)]
        if step.loss is None:  # So small a graph has stopped it, perhaps before it reached a part that it does use.
            step.called |= {name for name in ("loss", "decode") if getattr(wiring, name) is not None}
        else:
            unused += unused_terms(step.module, step.loss, target, is_layer)
        if wiring.loss is None:
            unused += unused_outputs(step.seen.get("returned"))
        if step.loss is not None or wiring.loss is None:
            unused += unused_methods(step.module, step.called, target, is_layer)
    if isinstance(model, UserModel) and "scores" in step.seen:
        model.ending, model.reads = ending_of(step.seen["scores"]), frozenset(WatchedData.reads)
    return Survey(model, tuple(unused), tuple(_remarks(model, step, rehearsal)))


def _learn_forward(model: UserModel, rehearsal: Rehearsal, params: Hyper) -> None:
    """Run `forward` without the model's loss and decoder, to see what it reads, calls and returns."""
    model.called_by_forward = frozenset({"loss", "decode"})
    while True:
        with _tried(model, rehearsal, params) as step:
            if not isinstance(step.error, Unrequested):
                break
            model.requested |= {step.error.name}
    model.called_by_forward, nodes = frozenset(step.called), rehearsal.task.shape.nodes
    model.square = "z" in step.seen and step.seen["z"].shape == (nodes, nodes) and params.get("embedding") != nodes


@contextmanager
def _tried(model: UserNetwork, rehearsal: Rehearsal, params: Hyper) -> Iterator[_Step]:
    step = _Step()
    with model.imported(), torch.enable_grad():
        built = model.build(rehearsal.task.shape, params)
        adapter = next(part for part in built.modules() if isinstance(part, ModelAdapter | LayerAdapter))
        step.module = adapter.model if isinstance(adapter, ModelAdapter) else adapter.layer
        watched = {"returned": step.module, "scores": getattr(adapter, "scored", None)}
        for name, part in (watched | {"z": adapter.encoder if isinstance(adapter, LinkAdapter) else None}).items():
            if part is not None:
                part.register_forward_hook(lambda part, given, out, name=name: step.seen.update({name: out}))
        with _noting_calls(step.module, step.called):
            try:
                step.loss = rehearsal.step(model, built.train(), params)
            except (Exception, SystemExit) as error:
                step.error = error
        if model.wiring(rehearsal.task.shape).decode is not None:
            step.called.add("decode")
        yield step


@contextmanager
def _noting_calls(module: nn.Module, called: set[str]) -> Iterator[None]:
    def noted(name: str, method: Any) -> Any:
        return wraps(method)(lambda *given, **named: called.add(name) or method(*given, **named))  # type: ignore[func-returns-value]

    with ExitStack() as stack:
        for name, method in methods_of(module).items():
            owner, key = (method, "forward") if isinstance(method, nn.Module) else (module, name)
            stack.enter_context(patch.dict(vars(owner), {key: noted(name, getattr(owner, key))}))
        for name, optimiser in optimisers_of(module).items():
            stack.enter_context(patch.dict(vars(optimiser), step=noted(name, optimiser.step)))
        yield


def _unused_arguments(model: UserNetwork, module: nn.Module, rehearsal: Rehearsal) -> Iterator[str]:
    """Describe each optional argument of `forward` that seems to be meant for data, and is not given."""
    shape = rehearsal.task.shape
    wiring = model.wiring(shape)
    if wiring.method != "forward" or module.forward.__module__.startswith("torch_geometric"):
        return
    for name, default in parameters(module.forward).items():
        # An input that the data lacks is not withheld.
        lacking = name in PYG_NAMES and not (name == "edge_attr" and shape.edge_features)
        if default is None and name not in wiring.roles and not lacking and not _NO_DATA.fullmatch(name):
            fix = "Let the constructor take `edge_dim`" if name == "edge_attr" else "Let a `transform` make it"
            yield f"forward would never be given `{name}`. {fix}, or to train without it, remove the argument"


def _remarks(model: UserNetwork, step: _Step, rehearsal: Rehearsal) -> Iterator[tuple[str, str]]:
    shape, returned = rehearsal.task.shape, step.seen.get("returned")
    wiring = model.wiring(shape)
    if model.ending == "softmax" and shape.task != "link":
        yield "softmax", "it returns probabilities, so the loss takes their logarithm"
    if isinstance(returned, tuple | list) and len(returned) > 1:
        fates = ("is added to the loss" if is_loss_term(item) else "is dropped" for item in returned[1:])
        rest = ", ".join(f"item {number} {fate}" for number, fate in enumerate(fates, 1))
        yield "outputs", f"item 0 is scored, {rest if wiring.loss is None else 'and its loss gets all items'}"
    if wiring.loss is not None:
        yield "loss", "its own loss trains it, and the task's loss validates it"
    if wiring.decode is not None or wiring.square or "edge_label_index" in wiring.names:
        yield "decoder", "it scores the pairs itself"
    if model.needs(shape).labels:
        yield "labels", "a step gives it a random half of the training labels, and scores it on the others"
