"""The built-in hyperparameters and the values that each may take."""

from typing import Literal

from pydantic import Field

from gnnbench.spec.base import Frozen, Params

RATES = ("dropout", "attention_dropout")
OPTIMISER = ("lr", "weight_decay", "conv_decay", "decay_on", "schedule", "lr_decay", "lr_step")


class Ranges(Frozen):
    """Validates values only. Which keys a model has, and their defaults, stand with the model."""

    lr: float | None = Field(None, gt=0, le=1e30)
    weight_decay: float | None = Field(None, ge=0, le=1e30)
    conv_decay: float | None = Field(None, ge=0, le=1e30)
    decay_on: Literal["all", "first"] | None = None
    schedule: Literal["constant", "step", "exponential", "cosine"] | None = None
    lr_decay: float | None = Field(None, gt=0, le=1)
    lr_step: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=1, le=65536)

    hidden: int | None = Field(None, ge=1, le=8192)
    layers: int | None = Field(None, ge=1, le=256)
    dropout: float | None = Field(None, ge=0, lt=1)
    drop_input: bool | None = None
    activation: Literal["relu", "elu", "gelu", "tanh"] | None = None
    norm: Literal["none", "batch", "layer"] | None = None
    residual: bool | None = None
    ffn: bool | None = None
    stem: bool | None = None
    head: Literal["none", "linear", "jumping"] | None = None
    pooling: Literal["sum", "mean", "max", "mean+max"] | None = None
    embedding: int | None = Field(None, ge=1, le=8192)
    decoder: Literal["dot", "mlp"] | None = None
    hide_targets: bool | None = None
    self_links: bool | None = None

    heads: int | None = Field(None, ge=1, le=64)
    attention_dropout: float | None = Field(None, ge=0, lt=1)
    hops: int | None = Field(None, ge=1, le=1000)
    alpha: float | None = Field(None, gt=0, lt=1)
    theta: float | None = Field(None, gt=0)
    kernels: int | None = Field(None, ge=1, le=256)
    svm_c: float | None = Field(None, gt=0, le=1e6)


def validated(params: Params, where: str) -> Params:
    """Built-in hyperparameters, each as its own type."""
    # As text, so that true is not taken for 1, nor null for a missing value.
    as_text = {key: str(v).lower() if v is None or isinstance(v, bool) else v for key, v in params.items()}
    return Ranges.parse(as_text, where).model_dump(exclude_unset=True)
