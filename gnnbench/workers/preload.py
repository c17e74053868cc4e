"""What the fork server imports once for all local workers."""

import atexit
import gc

import gnnbench.engine.jobs
import gnnbench.planning.resolve  # noqa: F401

# Else each worker's first collections walk, and so copy, every imported object.
gc.freeze()
atexit.register(gc.unfreeze)  # or Triton's bindings report what is frozen as leaked
