"""Finds 75 superpixels in each 28 × 28 image, by k-means on the coordinates of its ink and of its background.

These resemble the graphs of Monti et al. 2017, but are another data set. Centres are kept in whole sixteenths of a
pixel, so that every sum is exact in float32 and every machine builds the same graphs.
"""

import numpy as np

from gnnbench.data.dataset import Graphs

_INK, _BACKGROUND = 25, 50
_NODES = _INK + _BACKGROUND
_SIDE, _UNIT = 28, 16
_RADIUS = 8.67 * _UNIT
_ROUNDS, _CHUNK = 8, 16
_APART = 2**21  # This exceeds any squared distance, so that ink and background never share a cluster.
_PIXELS = np.indices((_SIDE, _SIDE))[::-1].reshape(2, -1).T * _UNIT


def cluster_graphs(images: np.ndarray) -> Graphs:
    """Turn uint8 [images, 28, 28] into graphs. A node holds its pixels' means, and near nodes are joined."""
    flat = images.reshape(len(images), -1)
    x, pos = np.empty((len(flat), _NODES), np.float32), np.empty((len(flat), _NODES, 2), np.float32)
    edges, edge_counts = [], []
    for start in range(0, len(flat), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        centres, intensity = _cluster(flat[chunk])
        x[chunk], pos[chunk] = intensity / 255, centres / _PIXELS.max()
        across, down = (axis[:, :, None] - axis[:, None] for axis in np.moveaxis(centres, 2, 0))
        near = (across**2 + down**2 <= _RADIUS**2) & ~np.eye(_NODES, dtype=bool)
        _, target, source = np.nonzero(near)
        edges.append(np.array([source, target], np.uint8))
        edge_counts.append(near.sum(axis=(1, 2)))
    return Graphs(
        x=x.reshape(-1, 1),
        node_ptr=np.arange(len(flat) + 1) * _NODES,
        edges=np.hstack(edges),
        edge_ptr=np.concatenate([[0], *edge_counts]).cumsum(),
        pos=pos.reshape(-1, 2),
    )


def _cluster(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres [images, 75, 2] and their mean intensities [images, 75]."""
    count, area = pixels.shape
    ink = pixels > 0
    # The first centres are evenly spaced in reading order.
    ink_first, inked = np.argsort(~ink, axis=1, kind="stable"), ink.sum(axis=1, keepdims=True)
    places = np.hstack([_spread(inked, _INK), inked + _spread(area - inked, _BACKGROUND)])
    seeds = np.take_along_axis(ink_first, places.clip(max=area - 1), axis=1)
    centres, is_ink = _PIXELS[seeds], np.take_along_axis(ink, seeds, axis=1)
    coordinates = np.broadcast_to(_PIXELS, (count, area, 2))
    # points @ weights is the squared distance to each centre, less a term that all centres share.
    points = np.dstack([coordinates, ink, ~ink]).astype(np.float32)
    for _ in range(_ROUNDS):
        norms = (centres**2).sum(axis=2)
        weights = np.dstack([-2 * centres, norms + _APART * ~is_ink, norms + _APART * is_ink]).astype(np.float32)
        cluster = (points @ weights.swapaxes(1, 2)).argmin(axis=2) + _NODES * np.arange(count)[:, None]
        moved = [_means(cluster, coordinates[..., axis], centres[..., axis]) for axis in range(2)]
        centres = np.rint(np.dstack(moved)).astype(np.int64)
    return centres, _means(cluster, pixels, np.take_along_axis(pixels, seeds, axis=1))


def _spread(length: np.ndarray, count: int) -> np.ndarray:
    return (2 * np.arange(count) + 1) * length // (2 * count)


def _means(cluster: np.ndarray, values: np.ndarray, if_empty: np.ndarray) -> np.ndarray:
    sizes = np.bincount(cluster.ravel(), minlength=if_empty.size)
    totals = np.bincount(cluster.ravel(), values.ravel(), if_empty.size)
    return np.where(sizes > 0, totals / sizes.clip(1), if_empty.ravel()).reshape(if_empty.shape)
