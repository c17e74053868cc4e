"""Modules that call a user's layer or model with plain PyG arguments, and check what comes back."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnbench.errors import ModelError
from gnnbench.models.skeleton import Context
from gnnbench.ops.dropout import Dropout
from gnnbench.ops.graph import inner_products
from gnnbench.ops.runs import across_runs
from gnnbench.tasks.problem import Shape
from gnnbench.usercode.inputs import PAIRS, Named, WatchedData, in_pygs_names
from gnnbench.usercode.outputs import Ending, as_logits, first_and_rest, is_loss_term
from gnnbench.usercode.parts import autoencoder_loss, decoder_of
from gnnbench.usercode.stacking import stacked

Roles = Mapping[str, str]  # This maps each argument of a method to the input that it gets.


@dataclass(frozen=True)
class Wiring:
    """How a user's module is called on one problem."""

    shape: Shape
    roles: Roles
    names: tuple[str, ...]  # all the inputs that any of its methods gets
    by_place: int = 2  # So many arguments are passed by position.
    flat: tuple[str, ...] = ()
    # The other fields are for whole models.
    method: str = "forward"
    in_data: tuple[str, ...] = ()  # the inputs that `data` holds
    withheld: tuple[str, ...] = ()  # those that it would hold on request
    loss: Roles | None = None  # the further arguments of its own loss, if that is to be used
    decode: Roles | None = None
    ending: Ending = ""
    square: bool = False  # whether it returns the scores of all pairs of nodes
    rates: tuple[str, ...] = ()  # the dropout rates in which the runs of a pack differ


def call(method: Callable[..., Any], roles: Roles, named: Named, *leading: Any, by_place: int = 0) -> Any:
    """Call a method of the user's code with the `leading` arguments, and then with those that `roles` lists."""
    given = [(key, named[role]) for key, role in roles.items()]
    try:
        return method(*leading, *(value for _, value in given[:by_place]), **dict(given[by_place:]))
    except (RuntimeError, IndexError, ValueError) as error:
        # PyTorch's complaints cannot say why the module got what it did.
        coded = not all(named[key].is_floating_point() for key in ("x", "edge_attr") if key in named)
        if coded and re.search(r"Long|long int|int64", str(error)):
            error.args = (f"{error}. The features are integer codes. For your own data, `codes=False` gives floats.",)
        elif roles.get("adj") == "edge_index":
            error.args = (f"{error}. As `adj` it got PyG's edge_index. For a matrix, let a transform set `data.adj`.",)
        raise


def rehearse(layer: nn.Module, x: Tensor, wiring: Wiring, edge_codes: int = 0) -> Tensor:
    """Run a layer on a graph of four nodes. It may cache that graph, so it must not be trained afterwards."""
    nodes, width = torch.arange(4), wiring.shape.edge_features or 2
    inputs = {"x": x, "edge_index": torch.stack([nodes ^ 1, nodes]), "graph_count": 2, "padding": ()}
    inputs |= {"edge_attr": torch.zeros(4, edge_codes).long() if edge_codes else torch.ones(4, width)}
    inputs |= {"edge_weight": torch.ones(4), "batch": nodes // 2, "pos": torch.rand(4, 2), "edge_type": nodes * 0}
    named = in_pygs_names(inputs, wiring.names, wiring.shape, wiring.flat) | {"x": x}
    with torch.no_grad():
        return first_and_rest(call(layer.eval(), wiring.roles, named, by_place=wiring.by_place), "forward")[0]


class Adapter(nn.Module):
    poison = 0.0  # Vetting fills the padding with this value, to see whether it reaches real nodes.

    def __init__(self, wiring: Wiring) -> None:
        super().__init__()
        self.wiring = wiring

    def named(self, inputs: Mapping[str, Any]) -> Named:
        wiring = self.wiring
        if self.poison and inputs["padding"]:
            nodes, edges, _ = inputs["padding"]
            signs = torch.arange(nodes.shape[1], device=nodes.device)[:, None] % 2 * 2 - 1
            masks = {"x": nodes, "pos": nodes, "edge_attr": edges, "edge_weight": edges[..., 0]}
            inputs = dict(inputs)
            for key in masks.keys() & inputs.keys():
                inputs[key] = _filled(inputs[key], masks[key], self.poison * signs if key == "x" else self.poison)
        return in_pygs_names(inputs, wiring.names, wiring.shape, wiring.flat)


def _filled(values: Tensor, kept: Tensor, filler: Tensor | float) -> Tensor:
    return across_runs(lambda values: torch.where(kept > 0, values, filler), values)


class LayerAdapter(Adapter):
    """Fits a user's layer into the skeleton, and maps the width that it `gives` to the one that is `wanted`."""

    def __init__(self, layer: nn.Module, wiring: Wiring, gives: int, wanted: int) -> None:
        super().__init__(wiring)
        self.layer, self.gives = layer, gives
        self.fit = nn.Identity() if gives == wanted else nn.Linear(gives, wanted)  # Joined heads are wider.

    def forward(self, x: Tensor, context: Context) -> Tensor:
        graph, title = context.graph, f"{type(self.layer).__name__}.forward"
        named = self.named(context.tensors | {"x": graph.without_padding(x)})
        with stacked(context.tensors):
            returned = call(self.layer, self.wiring.roles, named, by_place=self.wiring.by_place)
        out, rest = first_and_rest(returned, title)
        if any(map(is_loss_term, rest)):
            raise ModelError(f"{title} returns a loss, which only a whole model can. Stack the layer in one.")
        if out.shape != (len(x), self.gives):
            raise ModelError(
                f"{title} gave {list(out.shape)}, "
                f"and a layer must give [nodes, out_channels] = [{len(x)}, {self.gives}]."
            )
        return self.fit(graph.without_padding(out))


class WrongShapeError(ModelError):
    """A model's output does not fit the task."""


class ModelAdapter(Adapter):
    """Calls a user's whole model. In training it also returns the model's own loss, or its addition to the task's."""

    def __init__(self, model: nn.Module, wiring: Wiring) -> None:
        super().__init__(wiring)
        self.model, self._title = model, f"{type(model).__name__}.{wiring.method}"
        self.dropouts = nn.ModuleDict({key: Dropout(key, 0.5) for key in wiring.rates})
        self.scored = nn.Identity()  # A hook on this sees the model's scores as it gave them.

    def forward(self, **inputs: Any) -> Tensor | tuple[Tensor, Tensor]:
        wiring, named = self.wiring, self.named(inputs)
        if wiring.in_data:
            named["data"] = WatchedData.of({name: named[name] for name in wiring.in_data}, wiring.withheld)
        with stacked(inputs, dict(self.dropouts)):  # type: ignore[arg-type]
            method = self.model if wiring.method == "forward" else getattr(self.model, wiring.method)
            returned = call(method, wiring.roles, named, by_place=wiring.by_place)
            first, rest = first_and_rest(returned, self._title)
            scores = self.scored(self._scores(first, named, inputs))
            term = None
            if self.training and wiring.loss is None:
                terms = [item.reshape(()) for item in rest if is_loss_term(item)]
                term = sum(terms[1:], terms[0]) if terms else None
            elif self.training and inputs["scored_labels"] is not None:
                term = self._loss(scores, rest if isinstance(returned, tuple | list) else None, named, inputs)
        out = self._checked(as_logits(scores, wiring.shape.target, wiring.shape.outputs, wiring.ending), inputs)
        return out if term is None else (out, term)

    def _scores(self, first: Tensor, named: Named, inputs: Mapping[str, Any]) -> Tensor:
        graphs = inputs["graph_count"]
        if self.wiring.shape.task != "graph" or not first.ndim:
            return first
        if inputs["padding"]:
            return first[:graphs] if len(first) == graphs + 1 else first
        if graphs == 1 and first.shape == (self.wiring.shape.outputs,):  # A squeeze has taken the batch's axis too.
            return first[None]
        if graphs > len(first) and "batch" in inputs and len(first) == (inputs["batch"][-1:] + 1).sum():
            # Pooling cannot know of graphs with no nodes at the end of a batch, so their rows are added here.
            return F.pad(first, (0, 0) * (first.ndim - 1) + (0, graphs - len(first)))
        return first

    def _loss(self, scores: Tensor, rest: tuple[Any, ...] | None, named: Named, inputs: Mapping[str, Any]) -> Tensor:
        y, rows = inputs["scored_labels"], inputs["scored_rows"]
        assert self.wiring.loss is not None
        if "train_mask" in self.wiring.loss:
            # The items are sorted, so that whatever the loss picks with the mask lines up with `y`.
            places = torch.arange(len(scores), device=scores.device)
            rows, order = (places if rows is None else rows).sort()
            y, named = y[order], named | {"train_mask": torch.isin(places, rows)}
        scores = scores if rows is None else scores[rows]
        # A column of labels beside a row of outputs would be broadcast to a square without a word.
        y = y.reshape(scores.shape) if y.is_floating_point() and y.numel() == scores.numel() else y.clone()
        loss = call(self.model.loss, self.wiring.loss, named, scores if rest is None else (scores, *rest), y)  # type: ignore[arg-type]
        loss = first_and_rest(loss, "loss")[0]
        if loss.numel() != 1:
            raise ModelError(f"its loss gave {list(loss.shape)}, and must give one number.")
        return loss.reshape(())

    def _checked(self, out: Tensor, inputs: Mapping[str, Any]) -> Tensor:
        shape = self.wiring.shape
        unit, rows = ("graphs", inputs["graph_count"]) if shape.task == "graph" else ("nodes", shape.nodes)
        if out.shape != (rows, shape.outputs):
            raise WrongShapeError(
                f"{self._title} gave {list(out.shape)}, and this {shape.task} task needs [{unit}, out_channels] = "
                f"[{rows}, {shape.outputs}]."
            )
        return out


class LinkAdapter(ModelAdapter):
    """Scores pairs of nodes with the model's own decoder, or else by the inner products of its embeddings."""

    def __init__(self, model: nn.Module, wiring: Wiring) -> None:
        super().__init__(model, wiring)
        self.encoder = nn.Identity()  # A hook on this sees the embeddings, if the model has any.

    def _scores(self, first: Tensor, named: Named, inputs: Mapping[str, Any]) -> Tensor:
        wiring, nodes = self.wiring, self.wiring.shape.nodes
        if "edge_label_index" in wiring.names:
            scores = first
        elif wiring.decode is not None:
            named["z"] = self.encoder(first)
            decode, named["pairs"] = decoder_of(self.model), inputs["sorted_pairs"]
            scores = first_and_rest(call(decode, wiring.decode, named, first, named["pairs"].clone()), "decode")[0]
        elif first.ndim != 2 or len(first) != nodes:
            raise WrongShapeError(
                f"{self._title} gave {list(first.shape)}, and this link task needs [{nodes} nodes, any width]."
            )
        elif wiring.square:
            scores = first[tuple(inputs["sorted_pairs"])]
        else:
            named["z"] = self.encoder(first)
            return inner_products(inputs["pairs"], first)
        places = inputs["pair_places"]
        if scores.shape not in (places.shape, (*places.shape, 1)):
            raise WrongShapeError(
                f"it gave {list(scores.shape)} for {len(places)} pairs, and must give a score for each."
            )
        return scores.flatten()[places]

    def _loss(self, scores: Tensor, rest: tuple[Any, ...] | None, named: Named, inputs: Mapping[str, Any]) -> Tensor:
        if "sorted_pairs" in inputs:  # A loss gets the pairs in the order of its scores and labels.
            named = named | dict.fromkeys(PAIRS, inputs["sorted_pairs"][:, inputs["pair_places"]])
        if not callable(getattr(self.model, "loss", None)):
            return autoencoder_loss(self.model, named["z"], *named["pairs"].chunk(2, 1))
        if "z" in (self.wiring.loss or ()) and "z" not in named:
            raise ModelError("its loss takes `z`, but forward gives scores. Return the embeddings after the scores.")
        return super()._loss(scores, rest, named, inputs)

    def _checked(self, out: Tensor, inputs: Mapping[str, Any]) -> Tensor:
        return out
