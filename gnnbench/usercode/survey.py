"""Tries a user's model on a tiny graph before any training, to learn what its signatures cannot show."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from copy import copy

from torch import nn

from gnnbench.errors import InputError
from gnnbench.models.base import Hyper
from gnnbench.spec.base import TASKS
from gnnbench.tasks.problem import Problem, Shape
from gnnbench.usercode.adapters import Ending, ending_of
from gnnbench.usercode.files import files_read
from gnnbench.usercode.interface import NAMED_INPUTS, construct
from gnnbench.usercode.isolation import separate_randomness
from gnnbench.usercode.model import UserCode
from gnnbench.usercode.unused import unused_arguments, unused_methods

WIDTH = 64  # Most numbers of heads divide this.


def survey(model: UserCode, settings: Sequence[Hyper]) -> UserCode:
    """Return a copy of the model that knows which files it reads with any of these settings, and how it ends.

    This depends on no benchmark, so that the model has one identity for all of them.
    """
    endings = set[Ending]()
    # A model that embeds codes fails on other numbers, and may expect any number of columns.
    shapes = [Shape("node", WIDTH, WIDTH, code_columns=codes, edge_code_columns=codes) for codes in (0, WIDTH, 1)]

    def use() -> None:
        for params in settings:
            arguments = {
                key: value for key, value in params.items() if all(model.argument(key, task) for task in TASKS)
            }
            # If the model fails here, it either needs a real graph or will fail in training, which reports the error.
            for shape in shapes:
                with suppress(Exception, SystemExit), _built(model, shape, WIDTH, arguments) as module:
                    model.rehearsal(module, WIDTH, shape)
                    endings.add(ending_of(model.rehearsal(module, WIDTH, shape, training=True)))
                    break

    surveyed = copy(model)
    surveyed.files = files_read(use)
    surveyed.ending = endings.pop() if len(endings) == 1 else ""
    return surveyed


def refuse_unused_parts(model: UserCode, problem: Problem, params: Hyper) -> None:
    """Refuse a model that would be ranked as if a loss, a decoder, an optimiser or an input of its own were used."""
    shape, found = problem.shape, list[str]()
    # An input that the data lacks is not withheld.
    withheld = shape.edge_features > 0 and "edge_attr" not in model.named_inputs(shape)
    offered = tuple(name for name in NAMED_INPUTS if not (withheld and name == "edge_attr"))
    outputs = WIDTH if model.interface.is_layer or shape.task == "link" else shape.outputs
    with suppress(Exception, SystemExit), _built(model, shape, outputs, params) as module:
        found += unused_arguments(module, offered)
        found += unused_methods(module, lambda: model.rehearsal(module, WIDTH, shape, training=True), problem.target)
    if found:
        raise InputError(f"{model.name} cannot be trained as it is written: {'. Also, '.join(found)}.")


@contextmanager
def _built(model: UserCode, shape: Shape, outputs: int, params: Hyper) -> Iterator[nn.Module]:
    inputs = WIDTH if model.interface.is_layer else shape.code_columns or WIDTH
    with separate_randomness(), redirect_stdout(sys.stderr), model.code.loaded() as target:
        yield construct(target, **model.arguments(inputs, outputs, shape, params))
