"""Where the shipped benchmarks' data comes from."""

from typing import Literal

from gnnbench.spec.base import Frozen


class Planetoid(Frozen):
    source: Literal["planetoid"]
    name: Literal["Cora", "CiteSeer", "PubMed"]


BuiltinSource = Planetoid
