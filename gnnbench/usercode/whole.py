"""A user's whole model, which gets the training options alone. Every other key is an argument of its constructor."""

from dataclasses import replace

import torch
from torch import nn

from gnnbench.models.base import Hyper
from gnnbench.models.defaults import TASK_DEFAULTS
from gnnbench.spec.benchmark import TaskName
from gnnbench.spec.hyperparameters import Hyperparameters, flag
from gnnbench.spec.space import Space
from gnnbench.tasks.base import Needs
from gnnbench.tasks.problem import Shape
from gnnbench.usercode.adapters import LinkAdapter, ModelAdapter, Wiring
from gnnbench.usercode.code import Code
from gnnbench.usercode.inputs import LABELS, ON_REQUEST, PAIRS, batch_inputs
from gnnbench.usercode.interface import Interface
from gnnbench.usercode.network import UserNetwork
from gnnbench.usercode.rehearsal import Rehearsal
from gnnbench.usercode.stacking import Rate

_LINK_NAMES = ("z", "pairs")  # A link model's loss may ask for its embeddings, and for the pairs that it has scored.


class UserModel(UserNetwork):
    # `survey` finds these.
    reads: frozenset[str] | None = None  # the attributes of `data` that it has read, if it could be tried
    requested: frozenset[str] = frozenset()  # those of them that `data` holds only on request
    called_by_forward: frozenset[str] = frozenset()  # These methods are steps of the model, and not for gnnbench.
    square = False  # whether it returns the scores of all pairs of nodes

    def __init__(self, name: str, code: Code, interface: Interface) -> None:
        super().__init__(name, code, interface)
        # A constructor may keep an argument in a plain attribute, which a pack's runs would share. Only a dropout rate
        # can still differ between them.
        named = (*self.constructor.required, *self.constructor.optional, "dropout")
        self.rates = tuple(dict.fromkeys(key for key in named if "drop" in key and key != "drop_edge"))
        self.per_run = (*self.per_run_options, *self.rates)

    def hyperparameters(self, task: TaskName) -> Hyperparameters:
        declared = self.without_taken(TASK_DEFAULTS[task].training)
        if task != "link":
            return declared
        is_sized = self.constructor.outputs or self.constructor.dataset or self.constructor.namespace
        width = {"embedding": TASK_DEFAULTS[task].skeleton["embedding"]} if is_sized else {}
        return declared | width | {"hide_targets": flag(False)}

    def space(self, task: TaskName) -> Space:
        dimensions = dict(super().space(task).dimensions)
        if isinstance(default := self.constructor.defaults.get("dropout"), int | float) and type(default) is not bool:
            dimensions["dropout"] = tuple(sorted({float(default), 0.0, 0.25, 0.5, 0.75}))
        if task == "link":  # The baselines search this too, and gain from it.
            dimensions["hide_targets"] = (False, True)
        return Space(dimensions=dimensions)

    def wiring(self, shape: Shape) -> Wiring:
        interface, has, is_link = self.interface, self.offered(shape), shape.task == "link"
        roles, usual = interface.signature.given(has), [name for name in has if name not in ON_REQUEST]
        loss, decode = (
            signature.named([*usual, *_LINK_NAMES * is_link])
            if signature and name not in self.called_by_forward
            else None
            for name, signature in (("loss", interface.loss), ("decode", interface.decode if is_link else None))
        )
        # The adapter makes these for the loss from the items that the step scores.
        of_loss = [name for name in loss or () if name != ("edge_label_index" if is_link else "train_mask")]
        wanted = [*roles.values(), *of_loss, *(decode or ())]
        on_request = [name for name in has if name in ON_REQUEST and "data" in wanted]
        in_data = [*usual, *LABELS * (shape.task == "graph"), *self.requested] if "data" in wanted else []
        names = [name for name in (*wanted, *sorted(in_data)) if name not in ("data", *_LINK_NAMES * is_link)]
        return Wiring(
            shape,
            roles,
            tuple(dict.fromkeys(names)),
            interface.signature.by_place(roles),
            self.flat_inputs(shape, shape.code_columns > 0, shape.edge_code_columns > 0),
            interface.method,
            in_data=tuple(sorted({*in_data})),
            withheld=tuple(name for name in on_request if name not in self.requested),
            loss=loss,
            decode=None if "edge_label_index" in names else decode,
            ending=self.ending,
            square=self.square,
        )

    def unfit(self, shape: Shape) -> str | None:
        if self.interface.method == "encode" and shape.task != "link":
            return "it encodes and decodes, which is for link tasks"
        if shape.task == "graph" and not shape.dense and {"batch", "ptr"}.isdisjoint(self.wiring(shape).names):
            return "its forward takes no `batch`, which a graph task needs for pooling"
        return super().unfit(shape)

    def used_inputs(self, shape: Shape) -> set[str] | None:
        wiring = self.wiring(shape)
        if not wiring.in_data:
            return set(wiring.names)
        return None if self.reads is None else {*self.reads, *wiring.roles.values()}

    def edge_dim(self, shape: Shape) -> int | None:
        width = super().edge_dim(shape)
        return width or 2 if "edge_attr" in self.wiring(shape).names else None

    def needs(self, shape: Shape) -> Needs:
        wiring = self.wiring(shape)
        takes_labels = shape.task == "node" and not {*LABELS}.isdisjoint(wiring.names)
        return Needs(edge_index=True, labels=takes_labels, scored_labels=wiring.loss is not None)

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        wiring = self.wiring(shape)
        names = batch_inputs(wiring.names, shape, shape.code_columns > 0, shape.edge_code_columns > 0)
        sees_pairs = wiring.square or wiring.decode is not None or "edge_label_index" in wiring.names
        if shape.task == "link":
            names += (
                "pairs",
                *("sorted_pairs", "pair_places") * (sees_pairs or not {*PAIRS}.isdisjoint(wiring.loss or ())),
            )
        return (*names, "scored_labels", "scored_rows")

    def build(self, shape: Shape, params: Hyper) -> ModelAdapter:
        return self.build_in_pack(shape, params, [params])

    def build_in_pack(self, shape: Shape, params: Hyper, packmates: list[Hyper]) -> ModelAdapter:
        rates = {key: Rate(params[key]) for key in self.rates if len({other.get(key) for other in packmates}) > 1}
        for key, rate in rates.items():
            rate.key = key
        adapter = self._adapter(shape, params | rates, tuple(rates))
        self.materialised(adapter.model, lambda: self._rehearsed(params))
        for key, rate in rates.items():
            adapter.dropouts[key].get_buffer("rate").fill_(rate)
        return adapter

    def _adapter(self, shape: Shape, params: Hyper, rates: tuple[str, ...] = ()) -> ModelAdapter:
        outputs = params.get("embedding", 0) if shape.task == "link" else shape.outputs
        module = self.constructed(shape.code_columns or shape.features, outputs, shape, params)
        return (LinkAdapter if shape.task == "link" else ModelAdapter)(module, replace(self.wiring(shape), rates=rates))

    def _rehearsed(self, params: Hyper) -> nn.Module:
        assert self.problem is not None, "bind it to its data first"
        rehearsal = Rehearsal(self.problem)
        twin = self._adapter(rehearsal.task.shape, params)
        with torch.no_grad():
            rehearsal.step(self, twin.eval(), params)
        return twin.model
