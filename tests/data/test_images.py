import gzip

import numpy as np
import pytest
import torch
from data_cases import edge_set
from sklearn.datasets import load_digits

from gnnbench.data.prepare import prepare
from gnnbench.data.serialize import content_digest
from gnnbench.data.sources import mnist_superpixels
from gnnbench.data.sources.clusters import cluster_graphs
from gnnbench.data.sources.images import grid_graphs
from gnnbench.data.sources.mnist import Mnist
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark


@pytest.fixture(scope="module")
def images():
    return np.pad(load_digits().images[:40].repeat(3, 1).repeat(3, 2) * 15, ((0, 0), (2, 2), (2, 2))).astype(np.uint8)


def test_a_grid_stores_one_topology_with_eight_neighbours():
    graphs = grid_graphs(np.arange(18).reshape(2, 3, 3))
    assert graphs.shares_topology
    assert np.bincount(graphs.edges[1]).tolist() == [3, 5, 3, 5, 8, 5, 3, 5, 3]
    assert graphs.x[:, 0].tolist() == list(range(18))
    assert graphs.pos[[1, 3]].tolist() == [[0.5, 0], [0, 0.5]]


def test_clusters_part_ink_from_background_and_join_near_nodes(images):
    graphs = cluster_graphs(images)
    x, pos = graphs.x.reshape(-1, 75), graphs.pos.reshape(-1, 75, 2) * 27
    assert (x[:, :25] > 0).all()
    assert (x[:, 25:] == 0).all()
    for image, places in zip(images, pos, strict=True):
        across, down = np.rint(places[:25]).astype(int).T
        assert (image[down, across] > 0).mean() > 0.9
    near = (np.linalg.norm(pos[:, :, None] - pos[:, None], axis=3) <= 8.67) & ~np.eye(75, dtype=bool)
    assert edge_set(graphs) == {(75 * g + a, 75 * g + b) for g, a, b in np.argwhere(near).tolist()}
    assert (np.diff(graphs.edges[:, : graphs.edge_ptr[1]].T @ [1, 75]) > 0).all()


def test_clusters_depend_on_their_image_alone_and_never_change(images):
    graphs = cluster_graphs(images)
    assert np.array_equal(cluster_graphs(images[-1:]).pos, graphs.pos[-75:])
    assert content_digest(graphs) == "7605290438f23d9d5a7792dae7e6cdcd"


@pytest.mark.parametrize("value", [0, 255])
def test_clusters_of_a_blank_image_are_finite(value):
    graphs = cluster_graphs(np.full((1, 28, 28), value, np.uint8))
    assert (graphs.x == value / 255).all()
    assert 0 <= graphs.pos.min() < graphs.pos.max() <= 1


@pytest.mark.parametrize(("form", "nodes"), [("clusters", 75), ("grid", 784)])
def test_mnist_files_keep_their_test_images_apart(tmp_path, images, form, nodes):
    labels = np.arange(40, dtype=np.uint8) % 10
    for part, rows in (("train", slice(36)), ("t10k", slice(36, 40))):
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + images[rows].tobytes()))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + labels[rows].tobytes()))
    dataset = Mnist(source="mnist", form=form).read(tmp_path)
    assert dataset.graphs.node_counts.tolist() == [nodes] * 40
    assert np.array_equal(dataset.y, labels)
    assert [part.tolist() for part in vars(dataset.given_folds[0]).values()][1:] == [[33, 34, 35], [36, 37, 38, 39]]


@pytest.fixture
def superpixels(tmp_path, monkeypatch):
    """Graphs in the format of PyG's file, and where it belongs."""
    monkeypatch.setattr(mnist_superpixels, "SIZES", (12, 3))
    generator = torch.Generator().manual_seed(0)
    items = [
        {
            "x": torch.rand(75, 1, generator=generator),
            "pos": 27 * torch.rand(75, 2, generator=generator),
            "edge_index": torch.tensor([[74, 0, 1, 5, number + 10], [3, 1, 0, 5, 2]]),
            "y": torch.tensor([number % 10]),
        }
        for number in range(15)
    ]
    (tmp_path / "MNISTSuperpixels/raw").mkdir(parents=True)
    return items, tmp_path / "MNISTSuperpixels/raw/MNISTSuperpixels.pt"


def test_superpixels_stay_asymmetric_and_compact(superpixels, tmp_path):
    items, file = superpixels
    torch.save([items[:12], items[12:]], file)
    result = prepare(load_benchmark("mnist-superpixels"), tmp_path)
    graphs = result.dataset.graphs
    assert graphs.edges.dtype == np.uint8
    assert graphs.edges[:, slice(*graphs.edge_ptr[14:])].tolist() == [[1, 0, 24, 74], [0, 1, 2, 3]]
    assert np.array_equal(graphs.x[-75:, :1], items[14]["x"].numpy())
    np.testing.assert_allclose(graphs.x[-75:, 1:], items[14]["pos"] / 27, atol=0.01)
    assert np.array_equal(graphs.x[:, 1:], graphs.pos)
    assert result.dataset.y[result.folds[0].test].tolist() == [2, 3, 4]
    assert result.dataset.cleaned == {"self-loops dropped": 15}


@pytest.mark.parametrize("fault", ["count", "object", "cut", "key"])
def test_another_superpixel_file_is_refused(superpixels, tmp_path, fault):
    items, file = superpixels
    if fault == "object":
        items[0]["note"] = tmp_path  # only tensors may be unpickled
    if fault == "key":
        del items[0]["pos"]
    torch.save([items[:12], items[12 + (fault == "count") :]], file)
    if fault == "cut":
        file.write_bytes(file.read_bytes()[:-500])
    with pytest.raises(InputError, match="is not PyG's MNISTSuperpixels file"):
        prepare(load_benchmark("mnist-superpixels"), tmp_path)
