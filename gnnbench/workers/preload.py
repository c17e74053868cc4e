"""What the fork server imports once for all of a CPU's workers."""

import atexit
import gc
import os

# A driver that had seen a GPU here would fail in every forked worker that so much as asks whether there is one.
os.environ["CUDA_VISIBLE_DEVICES"] = ""

import gnnbench.engine.jobs
import gnnbench.planning.resolve  # noqa: F401

# Each worker's first collections would otherwise walk, and so copy, every imported object.
gc.freeze()
atexit.register(gc.unfreeze)  # Triton's bindings would report what is frozen as leaked.
