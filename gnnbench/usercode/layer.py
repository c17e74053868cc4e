"""A user's `MessagePassing` layer, which is stacked in the skeleton."""

from contextlib import suppress

import torch
from torch import Tensor, nn

from gnnbench.models.defaults import TASK_DEFAULTS
from gnnbench.models.skeleton import Slot
from gnnbench.models.stack import SKELETON_OPTIONS, Stack
from gnnbench.spec.benchmark import TaskName
from gnnbench.spec.hyperparameters import Hyperparameters, with_defaults
from gnnbench.tasks.problem import Shape
from gnnbench.usercode.adapters import LayerAdapter, Wiring, rehearse
from gnnbench.usercode.code import Code
from gnnbench.usercode.inputs import ON_REQUEST, batch_inputs
from gnnbench.usercode.interface import Interface
from gnnbench.usercode.isolation import separate_randomness
from gnnbench.usercode.network import UserNetwork

_SKELETON_KEYS = {
    key for name, task in TASK_DEFAULTS.items() for key in task.training | task.skeleton | SKELETON_OPTIONS[name]
}


class UserLayer(UserNetwork, Stack):
    """If the layer has an argument named like a skeleton option, `layer_NAME` sets that argument."""

    def __init__(self, name: str, code: Code, interface: Interface) -> None:
        super().__init__(name, code, interface)
        self.changed_defaults = {} if interface.any_width else {"head": "linear"}
        self.per_run = (*self.per_run_options, "dropout")
        self._widths: dict[tuple[int, int, Shape, str], int] = {}

    def hyperparameters(self, task: TaskName) -> Hyperparameters:
        # A layer that aggregates before its first linear map would copy wide, sparse features along every edge. A stem
        # narrows them first. The features of graph tasks are never sparse.
        stem = not self.interface.maps_first and task != "graph"
        return self.without_taken(with_defaults(super().hyperparameters(task), stem=stem))

    def argument(self, key: str, task: TaskName) -> str | None:
        if key.startswith("layer_") and key.removeprefix("layer_") in _SKELETON_KEYS:
            return key.removeprefix("layer_")
        return None if key in _SKELETON_KEYS - self.taken_options else key

    def offered(self, shape: Shape) -> tuple[str, ...]:
        # A layer that cannot be told the width of edge features gets them only if it requires them.
        withheld = (*ON_REQUEST, *["edge_attr"] * (not self.constructor.names("edge_dim")))
        return tuple(name for name in super().offered(shape) if name not in withheld)

    def takes_edge_codes(self, shape: Shape) -> bool:
        # A layer that asks for the width of the edge features maps them linearly, and any other embeds them itself.
        return shape.edge_code_columns > 0 and not self.constructor.names("edge_dim")

    def edge_dim(self, shape: Shape) -> int | None:
        return shape.edge_features or 2 if "edge_attr" in self.wiring(shape).names else None

    def wiring(self, shape: Shape) -> Wiring:
        signature, flat = self.interface.signature, self.flat_inputs(shape, False, self.takes_edge_codes(shape))
        roles = signature.given(self.offered(shape))
        return Wiring(shape, roles, tuple(roles.values()), signature.by_place(roles), flat)

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        names = batch_inputs(self.wiring(shape).names, shape, False, self.takes_edge_codes(shape))
        return (*super().inputs(shape), *names)

    def layer(self, slot: Slot) -> nn.Module:
        layer = self.materialised(self._fresh(slot), lambda: self._rehearsed(slot)[0])
        return LayerAdapter(layer, self.wiring(slot.shape), self._width(slot), slot.outputs)

    def _fresh(self, slot: Slot) -> nn.Module:
        return self.constructed(slot.inputs, slot.outputs, slot.shape, slot.params)

    def _rehearsed(self, slot: Slot) -> tuple[nn.Module, Tensor]:
        twin, edge_codes = self._fresh(slot), slot.shape.edge_code_columns * self.takes_edge_codes(slot.shape)
        return twin, rehearse(twin, torch.rand(4, slot.inputs), self.wiring(slot.shape), edge_codes)

    def _width(self, slot: Slot) -> int:
        """Measure the width of the layer's output. If the layer fails here, training will report the error."""
        given = {key: value for key, value in slot.params.items() if self.argument(key, slot.shape.task)}
        key = slot.inputs, slot.outputs, slot.shape, repr(given)
        if key not in self._widths:
            self._widths[key] = slot.outputs
            with suppress(Exception), separate_randomness(), self.imported():
                self._widths[key] = self._rehearsed(slot)[1].shape[1]
        return self._widths[key]
