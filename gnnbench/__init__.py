"""Fair, reproducible comparisons of graph neural networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gnnbench.api import inspect, plan, run, verify
    from gnnbench.data.user.memory import from_frames, from_pyg
    from gnnbench.errors import InputError
    from gnnbench.report.results import Results, load

__version__ = "0.2.0.dev0"
__all__ = ["InputError", "Results", "from_frames", "from_pyg", "inspect", "load", "plan", "run", "verify"]

_HOMES = {
    "api": ("inspect", "plan", "run", "verify"),
    "data.user.memory": ("from_frames", "from_pyg"),
    "errors": ("InputError",),
    "report.results": ("Results", "load"),
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `import gnnbench` is instant."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gnnbench.{home}"), name)
    raise AttributeError(f"module 'gnnbench' has no attribute '{name}'")
