"""Readers of the shipped data sets."""

from pathlib import Path

from gnnbench.data.dataset import Dataset
from gnnbench.data.sources.images import read_digits, read_mnist
from gnnbench.data.sources.monti import read_superpixels
from gnnbench.data.sources.planetoid import read_planetoid
from gnnbench.data.sources.tu_collection import read_collection
from gnnbench.spec.sources import BuiltinSource, Digits, Mnist, MnistSuperpixels, Planetoid, TuCollection


def read(source: BuiltinSource, folder: Path | None) -> Dataset:
    """`folder` holds the source's checked raw files, if it has any."""
    if isinstance(source, Digits):
        return read_digits(source)
    assert folder is not None
    match source:
        case Planetoid():
            return read_planetoid(source, folder)
        case TuCollection():
            return read_collection(source, folder)
        case Mnist():
            return read_mnist(source, folder)
        case MnistSuperpixels():
            return read_superpixels(folder / "MNISTSuperpixels.pt")
