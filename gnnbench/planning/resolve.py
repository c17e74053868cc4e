"""Turns a model as the user gave it, by name, by reference or as an object, into a `Model`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from gnnbench.errors import InputError, unknown
from gnnbench.models.base import Model
from gnnbench.models.registry import MODELS
from gnnbench.spec.base import Params, Value
from gnnbench.spec.hyperparameters import is_ablation
from gnnbench.spec.space import Dimension, ModelEntry, Range
from gnnbench.usercode.code import Code, from_object, from_reference, is_importing
from gnnbench.usercode.fitted import UserFitted
from gnnbench.usercode.interface import Interface, interface_of
from gnnbench.usercode.isolation import separate_randomness
from gnnbench.usercode.layer import UserLayer
from gnnbench.usercode.model import UserCode
from gnnbench.usercode.pulse import TimedOut, watched
from gnnbench.usercode.signatures import Constructor
from gnnbench.usercode.tracebacks import explain
from gnnbench.usercode.transforms import Transform
from gnnbench.usercode.whole import UserModel

KINDS: dict[str, type[UserCode]] = {"layer": UserLayer, "model": UserModel, "fitted": UserFitted}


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
    transform: Transform | None = None


def resolve(
    given: Any, folder: Path, assignments: dict[str, tuple[Value, ...]], timeout: float | None = None
) -> ModelSpec:
    """Resolve one model. The `--set` values in `assignments` may be arguments that a user's constructor requires."""
    if is_importing():
        raise InputError("A model's file calls gnnbench when imported. Put that under `if __name__ == '__main__':`.")
    entry = ModelEntry.parse(given if isinstance(given, dict) else {"model": given}, "models")
    spec = _resolved(entry, folder, assignments, timeout)
    if entry.transform is None or spec.model is None:
        return spec
    transform = Transform.of(entry.transform, folder)
    name = f"{spec.name}+{transform.name}" if spec.name in MODELS else spec.name
    # What a transform makes of the training links would give away those that a step hides.
    hides = "link" in spec.model.tasks and "hide_targets" in spec.model.hyperparameters("link")
    params = {"hide_targets": False} | spec.params if hides else spec.params
    return replace(
        spec, name=name, aliases=tuple({name: 0, **dict.fromkeys(spec.aliases)}), params=params, transform=transform
    )


def _resolved(
    entry: ModelEntry, folder: Path, assignments: dict[str, tuple[Value, ...]], timeout: float | None
) -> ModelSpec:
    target = entry.model
    if isinstance(target, str) and ":" not in target and not target.endswith(".py"):
        if target not in MODELS:
            raise unknown("model", target, MODELS)
        name = entry.name or target
        if name in MODELS and (name != target or ((entry.params or entry.space) and not entry.transform)):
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
        declared = _declared_space(target, name)
        space = {key: values for key, values in declared.items() if key not in entry.params} | entry.space
        known = {key: first_value(dimension) for key, dimension in space.items()} | entry.params
        for key, values in assignments.items():
            if key.rpartition(".")[0] in ("", *aliases) and not is_ablation(key, values):
                known[key.rpartition(".")[2]] = values[-1]
        constructor = Constructor.of(target, name, known)
        known = {"edge_dim": 2} | known | {key.removeprefix("layer_"): value for key, value in known.items()}

        def interface_with(constructor: Constructor) -> Interface:
            keys = [key for key in known if constructor.namespace or key in (*constructor.required, *constructor.sizes)]
            return interface_of(target, constructor, {key: known[key] for key in keys}, name)

        if missing := [key for key in constructor.required if key not in known]:
            options = " ".join(f"--set {name}.{key}=VALUE" for key in missing)
            names = ", ".join(map(repr, missing))
            raise InputError(f"{name} needs {names} to be built. Give {options}, or wrap it in a function.")
        try:
            interface = interface_with(constructor)
        except Exception:
            # A default of None may stand for an argument that must be given.
            needed = [key for key, default in constructor.defaults.items() if default is None and key in known]
            if not needed:
                raise
            interface = interface_with(replace(constructor, required=(*constructor.required, *needed)))
    model = KINDS[interface.kind](name, code, interface)
    offered = (declared | entry.space).items()
    choices = [{key: value} for key, values in offered if not isinstance(values, Range) for value in values]
    return ModelSpec(name, aliases, code.reference, model, entry.params, space, choices=choices)


def _declared_space(target: Callable[..., Any], name: str) -> dict[str, Dimension]:
    """Read the `search_space` attribute, less the arguments that a `functools.partial` has fixed."""
    if isinstance(target, partial) and not hasattr(target, "search_space"):
        return {key: values for key, values in _declared_space(target.func, name).items() if key not in target.keywords}
    return ModelEntry.parse({"model": name, "space": getattr(target, "search_space", {})}, f"{name}.search_space").space
