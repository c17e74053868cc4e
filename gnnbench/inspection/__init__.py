"""Writes the figures and files that explain one result."""

import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gnnbench.inspection import drawings, embeddings, predictions, several
from gnnbench.inspection.inputs import Embeddings, Inspection, LinkQuery, Predictions
from gnnbench.report.files import begins_like, protect, write_file
from gnnbench.report.plotting import styled

__all__ = ["Embeddings", "Inspection", "LinkQuery", "Predictions", "write_inspection"]

# The kind of target decides how predictions are summed up, and the task decides which part of the data is drawn.
PREDICTION_FILES = {"classes": predictions.classes, "numbers": predictions.numbers, "links": predictions.links}
DRAWINGS = {"node": drawings.around_nodes, "link": drawings.around_links, "graph": drawings.sample_graphs}
SUMMARY = re.compile(r'\{\s*"result": "[^\n]*",\s*"final_runs":')


@styled({})
def write_inspection(folder: Path, inspection: Inspection) -> list[Path]:
    """Write every file that the inspection has the inputs for, and return the paths."""
    files = (several.files if inspection.has_columns else PREDICTION_FILES[inspection.target])(inspection)
    drawn = several.one_column(inspection) if inspection.has_columns else inspection
    files["graphs.png"] = DRAWINGS[inspection.task](drawn)
    summary: dict[str, object] = {
        "result": inspection.title,
        "final_runs": len(inspection.predictions),
        "runs_in_predictions_csv": len(predictions.listed(inspection)),
    }
    if query := inspection.query:
        files["new_links.csv"] = predictions.new_links_table(inspection, query)
        files["new_links.png"] = drawings.new_links_figure(inspection, query)
    if learned := inspection.embeddings:
        nmi = embeddings.nmi(drawn, learned)
        summary |= {"best_epoch": int(learned.best_epoch), "kmeans_nmi": nmi}
        files["tsne.png"] = embeddings.tsne_figure(drawn, learned, nmi)
        if len(learned.snapshots) > 1:
            files["tsne.gif"] = embeddings.animation(drawn, learned)
        ids = inspection.names(np.arange(len(learned.best)))
        labels = {} if inspection.labels is None else {"labels": inspection.labels}
        files["embeddings.npz"] = _npz({"embeddings": learned.best, "ids": np.array(ids.tolist())} | labels)
    if inspection.weights:
        files["weights.npz"] = _npz(inspection.weights)
    # The summary comes first, so that even an interrupted inspection is known as one and can be written again.
    files = {"summary.json": json.dumps(summary, indent=1) + "\n", **files}
    if not begins_like(folder / "summary.json", SUMMARY):
        protect((folder / name for name in files), "Move it, and inspect again.")
    return [write_file(folder / name, content) for name, content in files.items()]


def _npz(arrays: Mapping[str, Any]) -> bytes:
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()
