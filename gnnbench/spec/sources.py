"""Where the shipped benchmarks' data comes from."""

from typing import Literal

from gnnbench.spec.base import Frozen


class Planetoid(Frozen):
    source: Literal["planetoid"]
    name: Literal["Cora", "CiteSeer", "PubMed"]
    largest_component: bool = False


class TuCollection(Frozen):
    source: Literal["tu"]
    name: Literal["ENZYMES", "IMDB-BINARY", "IMDB-MULTI", "MUTAG", "PROTEINS"]


class Digits(Frozen):
    """scikit-learn's bundled digits: one nearest-neighbour graph of the images, or a pixel grid for each."""

    source: Literal["digits"]
    form: Literal["knn", "grid"]


class Mnist(Frozen):
    """Graphs built here from the MNIST images."""

    source: Literal["mnist"]
    form: Literal["clusters", "grid"]


class MnistSuperpixels(Frozen):
    """Monti et al.'s graphs, in PyG's file."""

    source: Literal["mnist-superpixels"]


BuiltinSource = Planetoid | TuCollection | Digits | Mnist | MnistSuperpixels


def is_one_graph(source: BuiltinSource) -> bool:
    return isinstance(source, Planetoid) or (isinstance(source, Digits) and source.form == "knn")
