"""The parts that a user's method may have beside `forward`: which gnnbench can use, and which it must refuse."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.utils._pytree import tree_leaves
from torch_geometric.nn import GAE, VGAE

from gnnbench.tasks.base import CPU
from gnnbench.tasks.targets import Target
from gnnbench.usercode.outputs import is_loss_term
from gnnbench.usercode.signatures import Signature, parameters

_LOSS = re.compile(
    r"(?!_)(\w+_)?(loss(es|_(?!weight|scale|coef)\w+)?|criterion|regulari[sz](e|er|ation)|penalty|kl_div(ergence)?)"
)
_TRAINING = re.compile(r"configure_optimizers|training_step|fit|pre_?train")
_DECODER = re.compile(r"decoder|(link_?|edge_?)?predictor")
# Only these names show that a method takes the labels or the pairs, and not, say, a second view of the graph.
_LABELS = re.compile(r"(?i)^(y|t|gt|gold)(_|$)|_y$|label|target|true|truth")
_PAIRS = re.compile(r"(?i)pair|edge|link|index|idx")
_NON_LINKS = re.compile(r"(?i)neg(ative)?(_\w+)?")


def methods_of(module: nn.Module) -> dict[str, Callable[..., Any]]:
    """Find the methods that would change how the model trains."""
    names = (name for name in dir(module) if _LOSS.fullmatch(name) or _TRAINING.fullmatch(name) or name == "decode")
    return {name: method for name in names if callable(method := getattr(module, name, None))}


def optimisers_of(module: nn.Module) -> dict[str, torch.optim.Optimizer]:
    return {name: value for name, value in vars(module).items() if isinstance(value, torch.optim.Optimizer)}


def _as_written(method: Callable[..., Any]) -> Callable[..., Any]:
    return method.forward if isinstance(method, nn.Module) else method


def encoder_of(module: nn.Module) -> Callable[..., Any]:
    """Return the function whose arguments are those of the module's `encode`, which in PyG's `GAE` passes them on."""
    passes_on = isinstance(module, GAE) and not parameters(module.encode)
    return _as_written(module.encoder if passes_on else module.encode)  # type: ignore[arg-type]


def _decoder(module: nn.Module) -> Callable[..., Any]:
    passes_on = isinstance(module, GAE) and type(module).decode is GAE.decode
    return module.decoder if passes_on else module.decode  # type: ignore[return-value]


def decoder_of(module: nn.Module) -> Callable[..., Any]:
    """Return the module's decoder. One that can leave out its sigmoid, as PyG's can, is told to."""
    decode = _decoder(module)
    return partial(decode, sigmoid=False) if "sigmoid" in parameters(_as_written(decode)) else decode


def autoencoder_loss(model: GAE, z: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """This is the loss of PyG's own example for its `GAE` and `VGAE`."""
    loss = model.recon_loss(z, positive, negative)
    return loss + model.kl_loss() / len(z) if isinstance(model, VGAE) else loss


def loss_signature(module: nn.Module) -> Signature | None:
    """Return the further arguments of the module's `loss(out, y, ...)`, or None if it has no such method."""
    if not callable(loss := getattr(module, "loss", None)):
        return Signature({}) if isinstance(module, GAE) else None
    return _beyond_two(loss, _LABELS)


def decode_signature(module: nn.Module) -> Signature | None:
    """Return the further arguments of the module's `decode(z, pairs, ...)`, or None if it has no such method."""
    found = _beyond_two(_decoder(module), _PAIRS) if callable(getattr(module, "decode", None)) else None
    # To give the links and the non-links apart would tell the decoder their labels.
    takes_apart = found and any(required and _NON_LINKS.fullmatch(name) for name, required in found.takes.items())
    return None if takes_apart else found


def _beyond_two(method: Callable[..., Any], second: re.Pattern[str]) -> Signature | None:
    names = list(parameters(method := _as_written(method)))
    return Signature.of(method, skip=2) if len(names) > 1 and second.search(names[1]) else None


def unused_methods(module: nn.Module, called: Collection[str], target: Target, is_layer: bool) -> Iterator[str]:
    """Describe each method that a training step has not `called`, unless gnnbench does the same in its place."""
    for name, method in methods_of(module).items():
        if name in called or (name == "decode" and target.kind != "links"):
            continue
        if _TRAINING.fullmatch(name):
            fix = "To train the model yourself, give it `fit(data)` and `predict(data)`"
        elif name == "decode":
            fix = (
                "A decoder is a whole model's `decode(z, pairs)`. Its second argument has a name such as `pairs` or "
                "`edge_label_index` and holds both links and non-links, and its further arguments are the data's"
            )
        elif "loss" not in called and _is_task_loss(method, target):
            continue
        else:
            fix = "A whole model's loss is `loss(out, y)`, which may call others"
            fix += ", and whose second argument has a name such as `y`, `labels` or `target`" * (name == "loss")
        fix = f"Stack the layer in a whole model. {fix}" if is_layer else fix
        without = f"To train without it, remove it or set `{name} = None` in a subclass"
        yield f"`{name}` would never be called. {fix}. {without}"
    for name in sorted(optimisers_of(module).keys() - called):
        yield (
            f"`{name}` would never take a step. Remove it and use the training options, such as `lr`, or to train the "
            "model yourself, give it `fit(data)` and `predict(data)`"
        )


def unused_outputs(returned: Any) -> Iterator[str]:
    """Describe each item after the output that is a collection with a loss in it."""
    for number, item in enumerate(returned[1:], 1) if isinstance(returned, tuple | list) else ():
        if not isinstance(item, Tensor) and any(
            is_loss_term(leaf) and leaf.requires_grad for leaf in tree_leaves(item)
        ):
            yield (
                f"the losses in the {type(item).__name__} that forward returns as item {number} would be dropped. "
                "Return their sum or use them in `loss(out, y)`, or to train without them, detach them"
            )


def unused_terms(module: nn.Module, loss: Tensor, target: Target, is_layer: bool) -> Iterator[str]:
    """Describe what the module holds after a training step, and what has no part in that step's `loss`."""

    def counts(*tensors: Tensor) -> bool:
        found = torch.autograd.grad(loss, tensors, retain_graph=True, allow_unused=True) if loss.requires_grad else ()
        return any(gradient is not None for gradient in found)

    trained = [weight for weight in module.parameters() if weight.requires_grad and not is_lazy(weight)]
    if trained and not is_layer and not counts(*trained):
        yield (
            "no gradient would reach any of its parameters. Look for `.item()`, `.detach()` or `torch.tensor(...)` "
            "on the way to the loss"
        )
    for part in module.modules():
        for name, value in vars(part).items():
            if _LOSS.fullmatch(name) and isinstance(value, Tensor) and value.requires_grad and not counts(value):
                yield (
                    f"`{name}` would never be added to the loss. Return it from forward after the output. "
                    "To train without it, do not keep it, or detach it"
                )
        attention = getattr(part, "att_x", None)
        has_loss = part is not module and callable(getattr(part, "get_attention_loss", None))
        if has_loss and not (isinstance(attention, Tensor) and counts(attention)):
            yield (
                f"{type(part).__name__} would train without its attention loss. Add that in the model's `loss`, or "
                "set `get_attention_loss = None` in a subclass of that layer"
            )
    for name, child in module.named_children() if target.kind == "links" else ():
        weights = [weight for weight in child.parameters() if weight.requires_grad]
        if _DECODER.fullmatch(name) and weights and not counts(*weights):
            yield f"`{name}` would never be used. Call it in `decode(z, pairs)`, or to train without it, remove it"


def unregistered(module: nn.Module) -> list[str]:
    """Name the plain lists and dictionaries that hold parameters which no optimiser would find."""

    def is_loose(item: Any) -> bool:
        weights = item.parameters() if isinstance(item, nn.Module) else [item] * isinstance(item, nn.Parameter)
        return any(weight.requires_grad and weight not in known for weight in weights)

    known = set(module.parameters())
    return [
        f"{prefix}.{name}"
        for prefix, part in module.named_modules()
        for name, value in vars(part).items()
        if any(map(is_loose, tree_leaves(value)))
    ]


def _is_task_loss(loss: Callable[..., Tensor], target: Target) -> bool:
    out = torch.randn(4, target.outputs)
    if target.kind == "links":
        out, labels = out[:, 0], torch.tensor([1.0, 1, 0, 0])
    elif target.kind == "classes":
        out, labels = out.log_softmax(1), torch.arange(len(out)) % target.outputs
    else:
        labels = torch.randn(out.shape) if target.kind == "numbers" else torch.randint(2, out.shape).float()
    unscaled = np.repeat([[[0.0], [1.0]]], target.outputs, 2)
    expected = target.truth([labels.numpy()], unscaled, CPU).loss(out[None])
    attempts = [(out, labels)]
    if target.kind == "classes" and target.outputs == 2:
        attempts.append((out[:, 1] - out[:, 0], labels.float()))
    for arguments in attempts:
        with suppress(Exception):
            if torch.allclose(loss(*arguments).double().flatten(), expected.double(), rtol=1e-5, atol=1e-6):
                return True
    return False
