"""A pack that waits for a worker, and what it asks of one."""

from dataclasses import dataclass, replace
from typing import Generic, Literal, Self, TypeVar

from gnnbench.engine.plans import Plan
from gnnbench.models.base import Trained

T = TypeVar("T")
# A pack is trained, or timed for a few epochs, or vetted to find the pieces that it must train as.
Purpose = Literal["train", "time", "regroup"]


@dataclass(frozen=True, eq=False)
class PendingPack(Generic[T]):
    owner: T  # whatever the caller needs in order to record the answer
    plan: Plan
    rank: int
    seconds: float
    memory: float
    purpose: Purpose = "train"
    note: str = ""  # why it is only a piece of the pack that was planned
    deaths: int = 0  # how many workers have died with it
    isolated: bool = False  # whether it needs a job of its own, and a GPU that has no other process

    @property
    def is_control(self) -> bool:
        return not isinstance(self.plan.model, Trained)

    @property
    def may_share_job(self) -> bool:
        return self.purpose == "train" and not (self.isolated or self.plan.is_user_code or self.is_control)

    @property
    def may_share_gpu(self) -> bool:
        """A user's code waits for Python and a control uses only a core, whereas built-in packs fill a GPU."""
        return self.purpose != "time" and not self.isolated and (self.plan.is_user_code or self.is_control)

    def after_death(self) -> Self:
        """Capturing a user's step may have killed the worker, and the bits are the same without that."""
        plan = replace(self.plan, eager=True) if self.plan.is_user_code else self.plan
        return replace(self, plan=plan, deaths=self.deaths + 1)
