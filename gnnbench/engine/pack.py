"""Many copies of one module, stacked and called at once."""

import copy
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.utils._pytree import tree_map_only


class PerRun:
    """Holds tensors that all have a leading run axis."""

    def select(self, rows: Tensor) -> Self:
        chosen = copy.copy(self)
        vars(chosen).update(tree_map_only(Tensor, lambda tensor: tensor.detach()[rows], vars(self)))
        return chosen


def trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def untrained(module: nn.Module) -> dict[str, Tensor]:
    frozen = {name: parameter for name, parameter in module.named_parameters() if not parameter.requires_grad}
    return dict(module.named_buffers()) | frozen


class Pack:
    """`weights` [runs, parameters] holds all that is trained; each parameter is a view into it.

    Only tensors are stacked: any other attribute of `module` serves all runs.
    """

    def __init__(self, module: nn.Module, weights: Tensor, buffers: dict[str, Tensor]) -> None:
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

        by_name = {name: stacked([own[name] for own in buffers]) for name in buffers[0]}
        return cls(module.to(device, dtype), stacked(weights), by_name)

    @property
    def buffers(self) -> dict[str, Tensor]:
        # A user's module that runs alone may replace its buffers instead of editing them.
        return (
            self._buffers if self.runs > 1 else {name: t.detach()[None] for name, t in untrained(self.module).items()}
        )

    def set_training(self, training: bool) -> None:
        if self.module.training != training:
            self.module.train(training)

    def __call__(self, inputs: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        """Each run's outputs, and its addition to the loss if the module has one."""
        stacked = {name: value for name, value in inputs.items() if type(value) is Tensor}
        own = {name: tensor for name, tensor in stacked.items() if len(tensor) > 1}
        shared = inputs | {name: tensor[0] for name, tensor in stacked.items() if name not in own}

        def one(weights: dict[str, Tensor], buffers: dict[str, Tensor], own: dict[str, Tensor]) -> Any:
            return functional_call(self.module, (weights, buffers), (), shared | own)

        if self.runs > 1:
            result = vmap(one, randomness="different")(self._leaves, self._buffers, own)
            return result if isinstance(result, tuple) else (result, None)
        result = self.module(**shared)
        return (result[0][None], result[1][None]) if isinstance(result, tuple) else (result[None], None)

    def gradients(self, losses: Tensor) -> Tensor:
        """[runs, parameters]. Those that the losses do not depend on get zeros, and are listed in `unused`."""
        leaves = list(self._leaves.values())
        grads = torch.autograd.grad(losses.sum(), leaves, allow_unused=True)
        self.unused = [columns for columns, grad in zip(self._columns, grads, strict=True) if grad is None]
        dense = (torch.zeros_like(leaf) if g is None else g for leaf, g in zip(leaves, grads, strict=True))
        return torch.cat([(g.to_dense() if g.is_sparse else g).reshape(self.runs, -1) for g in dense], 1)

    def reclaim(self) -> None:
        """Take back parameters whose `.data` a user's module has replaced, which would else stop training."""
        for name, leaf in self._leaves.items():
            if leaf.data_ptr() != self._views[name].data_ptr():
                leaf.data = self._views[name].copy_(leaf.data)
