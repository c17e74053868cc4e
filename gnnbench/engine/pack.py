"""Many copies of one module, stacked and called at once."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from gnnbench.ops.features import SparseFeatures, SparseInput


class PerRun:
    """Holds tensors that all have a leading run axis."""

    def select(self, rows: Tensor) -> Self:
        """Return a copy with only these runs."""
        return self._mapped(lambda tensor: tensor[rows])

    def to(self, device: torch.device) -> Self:
        """Return a copy on this device."""
        return self._mapped(lambda tensor: tensor.to(device, copy=True))

    def _mapped(self, function: Callable[[Tensor], Tensor]) -> Self:
        mapped = copy.copy(self)
        vars(mapped).update(tree_map_only(Tensor, lambda tensor: function(tensor.detach()), vars(self)))
        return mapped


@dataclass
class Weights(PerRun):
    trained: Tensor  # [runs, parameters]
    buffers: dict[str, Tensor]  # also the parameters that are frozen


class _PlainBias(TorchFunctionMode):
    """Under `vmap`, a linear map with a bias first multiplies its product by one, which is a wasted pass each way."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and len(args) == 3 and args[2] is not None:
            return F.linear(args[0], args[1], None) + args[2]
        return func(*args, **(kwargs or {}))


def trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def untrained(module: nn.Module) -> dict[str, Tensor]:
    frozen = {name: parameter for name, parameter in module.named_parameters() if not parameter.requires_grad}
    return dict(module.named_buffers()) | frozen


class Pack:
    """`weights` [runs, parameters] holds all that is trained, and each parameter is a view into it.

    Only tensors are stacked. Any other attribute of `module` serves all runs.
    """

    def __init__(self, module: nn.Module, state: Weights) -> None:
        weights, buffers = state.trained, state.buffers
        self.module, self.weights, self._buffers = module, weights, buffers
        self.runs, shapes = len(weights), {name: p.shape for name, p in trainable(module).items()}
        self.sizes = {name: shape.numel() for name, shape in shapes.items()}
        self._columns = [slice(*ends) for ends in pairwise(accumulate(self.sizes.values(), initial=0))]
        self.unused: list[slice] = []
        parts = zip(shapes.items(), self._columns, strict=True)
        self._views = {name: weights[:, columns].view(self.runs, *shape) for (name, shape), columns in parts}
        if self.runs > 1:
            self._leaves = {name: view.detach().requires_grad_() for name, view in self._views.items()}
            return
        # One run needs no vmap: the module itself works on the views.
        self._leaves, self._views = dict(trainable(module)), {name: view[0] for name, view in self._views.items()}
        for name, tensor in (self._leaves | untrained(module)).items():
            tensor.data = self._views[name] if name in self._views else buffers[name][0]

    @classmethod
    def stack(cls, modules: Iterable[nn.Module], device: torch.device, dtype: torch.dtype) -> Self:
        weights, buffers = [], []
        for module in modules:
            weights.append(torch.cat([parameter.detach().flatten() for parameter in trainable(module).values()]))
            buffers.append({name: tensor.detach().clone() for name, tensor in untrained(module).items()})

        def stacked(tensors: list[Tensor]) -> Tensor:
            return torch.stack(tensors).to(device, dtype if tensors[0].is_floating_point() else None)

        by_name = {name: stacked([of_run[name] for of_run in buffers]) for name in buffers[0]}
        return cls(module.to(device, dtype), Weights(stacked(weights), by_name))

    @property
    def buffers(self) -> dict[str, Tensor]:
        # A user's module that runs alone may replace its buffers instead of editing them.
        return (
            self._buffers if self.runs > 1 else {name: t.detach()[None] for name, t in untrained(self.module).items()}
        )

    def state(self) -> Weights:
        return Weights(self.weights, self.buffers)

    def set_training(self, training: bool) -> None:
        if self.module.training != training:
            self.module.train(training)

    def __call__(self, inputs: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        """Return each run's outputs, and its addition to the loss if the module has one."""
        patterns = {name: value.pattern for name, value in inputs.items() if isinstance(value, SparseInput)}
        inputs = inputs | {name: inputs[name].nonzeros for name in patterns}
        stacked = {name: value for name, value in inputs.items() if isinstance(value, Tensor)}
        per_run = {name: tensor for name, tensor in stacked.items() if len(tensor) > 1}
        shared = inputs | {name: tensor[0] for name, tensor in stacked.items() if name not in per_run}

        def arguments(per_run: dict[str, Tensor]) -> dict[str, Any]:
            given = shared | per_run
            return given | {name: SparseFeatures.of(pattern, given[name]) for name, pattern in patterns.items()}

        def one_run(weights: dict[str, Tensor], buffers: dict[str, Tensor], per_run: dict[str, Tensor]) -> Any:
            with _PlainBias():
                return functional_call(self.module, (weights, buffers), (), arguments(per_run))

        if self.runs > 1:
            result = vmap(one_run, randomness="different")(self._leaves, self._buffers, per_run)
            return result if isinstance(result, tuple) else (result, None)
        result = self.module(**arguments({}))
        return (result[0][None], result[1][None]) if isinstance(result, tuple) else (result[None], None)

    def gradients(self, losses: Tensor) -> Tensor:
        """Return [runs, parameters]. Those that the losses do not depend on get zeros, and are listed in `unused`."""
        leaves = list(self._leaves.values())
        grads = torch.autograd.grad(losses.sum(), leaves, allow_unused=True)
        self.unused = [columns for columns, grad in zip(self._columns, grads, strict=True) if grad is None]
        dense = (torch.zeros_like(leaf) if g is None else g for leaf, g in zip(leaves, grads, strict=True))
        return torch.cat([(g.to_dense() if g.is_sparse else g).reshape(self.runs, -1) for g in dense], 1)

    def reclaim(self) -> None:
        """Take back parameters whose `.data` a user's module has replaced, which would otherwise stop training."""
        for name, leaf in self._leaves.items():
            if leaf.data_ptr() != self._views[name].data_ptr():
                leaf.data = self._views[name].copy_(leaf.data)
