"""Turns a model as the user gave it, by name, by reference or as an object, into a `Model`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from gnnbench.errors import InputError, unknown
from gnnbench.models.base import Hyper, Model
from gnnbench.models.registry import MODELS
from gnnbench.spec.base import Params, Value
from gnnbench.spec.space import Dimension, ModelEntry, Range
from gnnbench.tasks.problem import Problem
from gnnbench.usercode.code import Code, from_object, from_reference, is_importing
from gnnbench.usercode.interface import interface_of
from gnnbench.usercode.isolation import separate_randomness
from gnnbench.usercode.model import UserCode, UserLayer, UserModel
from gnnbench.usercode.pulse import TimedOut, watched
from gnnbench.usercode.signatures import Constructor
from gnnbench.usercode.survey import refuse_unused_parts, survey
from gnnbench.usercode.tracebacks import explain


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """A model under a name, with the recipe and search space that its user declared."""

    name: str
    aliases: tuple[str, ...]  # `--set MODEL.KEY` may call the model by any of these.
    reference: str
    model: Model | None  # This is None if its code is broken, and `error` then says how.
    params: Params
    space: dict[str, Dimension]
    error: str = ""
    choices: list[Params] = field(default_factory=list)  # Each is one value that its class or entry offers a search.

    def model_for(self, recipe: Hyper, problem: Problem) -> Model:
        """Return the model as it is with this recipe, and refuse it if a part of it would go unused on this problem."""
        assert self.model is not None
        if not isinstance(self.model, UserCode):
            return self.model
        refuse_unused_parts(self.model, problem, recipe)
        return _surveyed(self.model, recipe, self.choices)


def resolve(
    given: Any, folder: Path, assignments: dict[str, tuple[Value, ...]], timeout: float | None = None
) -> ModelSpec:
    """Resolve one model. The `--set` values in `assignments` may be arguments that a user's constructor requires."""
    if is_importing():
        raise InputError("A model's file calls gnnbench when imported. Put that under `if __name__ == '__main__':`.")
    entry = ModelEntry.parse(given if isinstance(given, dict) else {"model": given}, "models")
    target = entry.model
    if isinstance(target, str) and ":" not in target and not target.endswith(".py"):
        if target not in MODELS:
            raise unknown("model", target, MODELS)
        name = entry.name or target
        if name in MODELS and (name != target or entry.params or entry.space):
            raise InputError(
                f"With `params` or `space`, or as another model, it is not '{name}'. Give it its own `name`."
            )
        return ModelSpec(name, (name,), target, MODELS[target], entry.params, entry.space)
    if isinstance(target, nn.Module):
        raise InputError(
            f"Pass the class {type(target).__name__} or a function that builds it, not an instance: "
            "an instance would carry its weights from one run to the next."
        )
    if not isinstance(target, str) and not callable(target):
        raise InputError(
            f"A model is a name, a reference such as ./my.py:MyNet, a class or a function, not {target!r}."
        )
    code = from_reference(target, folder) if isinstance(target, str) else from_object(target)
    name = entry.name or code.name
    if name in MODELS:
        raise InputError(f"'{name}' is a built-in model's name. Rename yours, or give it a `name` in a suite file.")
    aliases = (name, target) if isinstance(target, str) else (name,)
    try:
        with separate_randomness(), watched(name, timeout):
            return _inspect(name, aliases, code.completed(), entry, assignments)
    except InputError:
        raise
    except (Exception, SystemExit, TimedOut) as error:
        return ModelSpec(name, aliases, code.reference, None, {}, {}, explain(error))


def first_value(dimension: Dimension) -> Value:
    return dimension.low if isinstance(dimension, Range) else dimension[0]


def _inspect(
    name: str, aliases: tuple[str, ...], code: Code, entry: ModelEntry, assignments: dict[str, tuple[Value, ...]]
) -> ModelSpec:
    """Import and build the user's code on trial, and return it as a model with its declared search space."""
    with code.loaded() as target:
        if isinstance(target, nn.Module) or not callable(target):
            raise InputError(f"{name} is an instance, not a class or a function that builds a model.")
        constructor = Constructor.of(target, name)
        declared = _declared_space(target, name)
        space = {key: values for key, values in declared.items() if key not in entry.params} | entry.space
        known = {key: first_value(dimension) for key, dimension in space.items()} | entry.params
        for key, values in assignments.items():
            if key.rpartition(".")[0] in ("", *aliases):
                known[key.rpartition(".")[2]] = values[-1]
        given, known = (
            known,
            {"edge_dim": 2} | known | {key.removeprefix("layer_"): value for key, value in known.items()},
        )
        if missing := [key for key in constructor.required if key not in known]:
            options = " ".join(f"--set {name}.{key}=VALUE" for key in missing)
            names = ", ".join(map(repr, missing))
            raise InputError(f"{name} needs {names} to be built. Give {options}, or wrap it in a function.")
        try:
            interface = interface_of(target, constructor, known, name)
        except Exception:
            # A default of None may stand for an argument that must be given.
            needed = [key for key, default in constructor.defaults.items() if default is None and key in known]
            if not needed:
                raise
            constructor = replace(constructor, required=(*constructor.required, *needed))
            interface = interface_of(target, constructor, known, name)
    model: UserCode = (UserLayer if interface.is_layer else UserModel)(name, code, interface)
    offered = (declared | entry.space).items()
    choices = [{key: value} for key, values in offered if not isinstance(values, Range) for value in values]
    model = _surveyed(
        model, {key: value for key, value in given.items() if model.accepts(key, "node", key in entry.params)}, choices
    )
    return ModelSpec(name, aliases, code.reference, model, entry.params, space, choices=choices)


def _surveyed(model: UserCode, recipe: Hyper, choices: list[Params]) -> UserCode:
    return survey(model, [recipe, *(recipe | choice for choice in choices)])


def _declared_space(target: Callable[..., Any], name: str) -> dict[str, Dimension]:
    """Read the `search_space` attribute, less the arguments that a `functools.partial` has fixed."""
    if isinstance(target, partial) and not hasattr(target, "search_space"):
        return {key: values for key, values in _declared_space(target.func, name).items() if key not in target.keywords}
    return ModelEntry.parse({"model": name, "space": getattr(target, "search_space", {})}, f"{name}.search_space").space
