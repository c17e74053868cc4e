"""One instance of each model in the table of `gnnbench.spec.models`, by name."""

from pkgutil import resolve_name

from gnnbench.models.base import Model
from gnnbench.spec.models import BUILT_IN

MODELS: dict[str, Model] = {
    name: resolve_name(f"gnnbench.models.{entry.reference}")(name, entry.tasks) for name, entry in BUILT_IN.items()
}
