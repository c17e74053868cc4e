"""Triton kernels. Each sums in a fixed order and uses no atomics, so its results repeat exactly.

Every kernel has a form in plain torch, which a CPU uses and which the tests hold it to.
"""

from gnnbench.ops.kernels.elementwise import Drop, adam_update
from gnnbench.ops.kernels.norm import BatchNorm
from gnnbench.ops.kernels.pooling import Pool
from gnnbench.ops.kernels.sparse import entry_dots, product, softmax, softmax_backward

__all__ = ["BatchNorm", "Drop", "Pool", "adam_update", "entry_dots", "product", "softmax", "softmax_backward"]
