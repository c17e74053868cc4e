"""Keeps the number of compiled variants small, since each one takes a moment to compile."""

import inspect
from collections.abc import Callable
from typing import Any

import triton


def kernel(*specialised: str) -> Callable[[Callable[..., None]], Any]:
    """Like `triton.jit`, but only the named arguments and the constants, which are in capitals, make variants.

    By default Triton compiles again whenever any argument starts or stops being 1 or a multiple of 16. That pays only
    for the arguments that let it load four numbers at once: the large tensors and the length of their rows.
    """

    def compile_lazily(function: Callable[..., None]) -> Any:
        names = inspect.signature(function).parameters
        general = [name for name in names if name not in specialised and not name.isupper()]
        return triton.jit(function, do_not_specialize=general)

    return compile_lazily
