"""Maps the embeddings with t-SNE, animates that over training, and measures how well they separate the classes."""

import io

import numpy as np
from PIL import Image
from scipy.linalg import orthogonal_procrustes
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import normalized_mutual_info_score

from gnnbench.inspection.figures import add_legend, new_figure, png, sample, scatter
from gnnbench.inspection.inputs import Embeddings, Inspection

# An inspection spends most of its time here, so the map, the animation and k-means each get a sample of the items.
MAPPED, ANIMATED, CLUSTERED = 3000, 500, 10_000
FRAMES = 10
ITERATIONS = 400


def nmi(inspection: Inspection, embeddings: Embeddings) -> float | None:
    """Return the normalised mutual information of k-means clusters and classes, training items included."""
    if inspection.labels is None or not inspection.class_names:
        return None
    labelled = np.flatnonzero(inspection.labels >= 0)
    items = labelled[sample(len(labelled), CLUSTERED)]
    vectors, labels = embeddings.best[items], inspection.labels[items]
    k = min(len(np.unique(labels)), len(np.unique(vectors, axis=0)))
    return float(normalized_mutual_info_score(labels, KMeans(k, n_init=5, random_state=0).fit_predict(vectors)))


def _tsne(vectors: np.ndarray) -> np.ndarray:
    """Map [n, width] vectors to [n, 2] points that are centred and have a standard deviation of 1."""
    # Two faint extra columns keep t-SNE defined for embeddings that are constant or one number wide.
    noise = np.random.default_rng(0).normal(0, 1e-4, (len(vectors), 2))
    centred = vectors - vectors.mean(axis=0, dtype=float)
    scaled = np.hstack([centred / (centred.std() or 1), noise])
    reduced = PCA(min(50, *scaled.shape), random_state=0).fit_transform(scaled)
    perplexity = min(30, (len(vectors) - 1) / 3)
    points = TSNE(perplexity=perplexity, max_iter=ITERATIONS, angle=0.7, random_state=0).fit_transform(reduced)
    return (points - points.mean(axis=0)) / (points.std() or 1)


def _draw(inspection: Inspection, subject: str, note: str, items: np.ndarray, points: np.ndarray, dpi: int) -> bytes:
    figure = new_figure(inspection, subject, (7.6, 6))
    figure.supxlabel(note, fontsize=10)
    axes = figure.subplots()
    scatter(axes, inspection, items, points, size=np.clip(18_000 / len(items), 12, 50))
    add_legend(axes, inspection)
    axes.set_axis_off()
    return png(axes, dpi)


def _counted(inspection: Inspection, shown: int, total: int) -> str:
    unit = "graphs" if inspection.task == "graph" else "nodes"
    return f"{shown:,} of {total:,} {unit}" if shown < total else f"{total:,} {unit}"


def tsne_figure(inspection: Inspection, embeddings: Embeddings, score: float | None) -> bytes:
    items = sample(len(embeddings.best), MAPPED)
    note = _counted(inspection, len(items), len(embeddings.best))
    note += "" if score is None else f"; k-means NMI {score:.3f}"
    subject = f"t-SNE of the embeddings at the best epoch ({embeddings.best_epoch})"
    return _draw(inspection, subject, note, items, _tsne(embeddings.best[items]), dpi=130)


def animation(inspection: Inspection, embeddings: Embeddings) -> bytes:
    """Make a GIF. Each frame is mapped afresh so that it inherits no structure, then rotated to match the last."""
    epochs = sorted(embeddings.snapshots)
    rows = sample(len(embeddings.snapshots[epochs[0]]), ANIMATED)
    items = rows if embeddings.snapshot_items is None else embeddings.snapshot_items[rows]
    counted = _counted(inspection, len(items), len(embeddings.best))
    frames, previous = [], None
    for place in np.unique(np.linspace(0, len(epochs) - 1, FRAMES).round().astype(int)):
        points = _tsne(embeddings.snapshots[epochs[place]][rows])
        previous = points if previous is None else points @ orthogonal_procrustes(points, previous)[0]
        note = f"Epoch {epochs[place]} of {epochs[-1]}; {counted}"
        frame = _draw(inspection, "t-SNE of the embeddings over training", note, items, previous, dpi=85)
        frames.append(Image.open(io.BytesIO(frame)).convert("RGB"))
    milliseconds = [700] * (len(frames) - 1) + [2500]
    frames[0].save(
        buffer := io.BytesIO(), "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
    )
    return buffer.getvalue()
