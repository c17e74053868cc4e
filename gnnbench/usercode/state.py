"""Lists the state of a user's module. All runs of a pack share whatever is not a parameter or a buffer."""

from collections.abc import Mapping, Sequence
from copy import copy

import numpy as np
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from gnnbench.usercode.objects import describe

_BOOKKEEPING = {*vars(nn.Module()), "inspector"}


def tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def attributes(module: nn.Module) -> dict[str, object]:
    """Describe the type and the plain attributes of each submodule, by their dotted paths."""
    found: dict[str, object] = {}
    # Many models keep further lists of their own layers or parameters, as for an optimiser's groups.
    registered = {id(part): name for name, part in (dict(module.named_modules()) | tensors(module)).items()}
    for path, part in module.named_modules():
        found[path] = type(part)
        for key, value in vars(part).items():
            if key.endswith("_hooks") and isinstance(value, dict):  # Its keys differ from one module to the next.
                found |= {f"{path}.{key}": describe([*value.values()], registered)} if value else {}
            elif key not in _BOOKKEEPING and not isinstance(value, RemovableHandle):
                found[f"{path}.{key}"] = describe(value, registered)
    for name, tensor in tensors(module).items():
        if tensor._backward_hooks:
            found[f"{name} hook"] = describe([*tensor._backward_hooks.values()], registered)
    return found


def plain_state(module: nn.Module) -> list[dict[str, object]]:
    """Copy the plain attributes of each submodule, as `module.modules()` lists them."""

    def kept(value: object) -> object:
        if type(value) is Tensor and value._version:  # A tensor that is never edited in place may be a large cache.
            return value.detach().clone()
        return copy(value) if isinstance(value, list | dict | set | np.ndarray) else value

    parts = map(vars, module.modules())
    return [{key: kept(value) for key, value in part.items() if key not in _BOOKKEEPING} for part in parts]


def set_plain_state(module: nn.Module, saved: Sequence[dict[str, object]]) -> None:
    for part, state in zip(module.modules(), saved, strict=True):
        for key in vars(part).keys() - _BOOKKEEPING - state.keys():
            del vars(part)[key]
        vars(part).update(state)


def surroundings(module: nn.Module) -> dict[str, object]:
    """Describe the module's classes, with their class attributes and the globals that they use."""
    return {f"{kind.__name__} or a global": describe(kind) for kind in map(type, module.modules())}


def unsaved_state(module: nn.Module) -> object:
    """Describe all that the values of the module's tensors leave out. What cannot be described equals nothing else."""
    layout = {name: (tensor.shape, tensor.dtype, tensor.requires_grad) for name, tensor in tensors(module).items()}
    try:
        return attributes(module), surroundings(module), layout
    except Exception:
        return object()


def difference(one: Mapping[str, object], other: Mapping[str, object]) -> str:
    """Return the short name of the first entry that differs, or an empty string if none does."""
    return next((name.rpartition(".")[2] for name in (*one, *other) if one.get(name) != other.get(name)), "")
