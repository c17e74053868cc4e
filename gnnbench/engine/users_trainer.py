"""What the training loop must look after when the module is a user's."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from gnnbench.engine.checkpoints import Checkpoint
from gnnbench.engine.plans import Plan, Run
from gnnbench.engine.stopping import Progress
from gnnbench.engine.streams import Stream
from gnnbench.engine.training import Trainer
from gnnbench.tasks.base import Task
from gnnbench.tasks.batch import NotPackableError
from gnnbench.usercode.stacking import HostReads
from gnnbench.usercode.state import plain_state, set_plain_state, unsaved_state


class UsersTrainer(Trainer):
    def __init__(self, plan: Plan, task: Task, stream: Stream, sparse: bool, shared_seed: int | None) -> None:
        self.reads = HostReads(task.device) if stream.captures and not stream.eager else None
        # The test uses the plain attributes of the best epoch, such as an annealed temperature. A model whose
        # attributes change is never packed or captured, and a trial is never tested.
        self.keeps_state = len(plan.runs) == 1 and not stream.captures and plan.runs[0].split.test_items is not None
        self.best_state: Sequence[dict[str, object]] = ()
        super().__init__(plan, task, stream, sparse, shared_seed)
        # Vetting has found that the runs of a larger pack keep nothing besides their tensors.
        self.pauses_alone = len(plan.runs) == 1 and plan.end < plan.stopping.epochs
        self.unsaved = unsaved_state(self.pack.module) if self.pauses_alone else None

    def checkpoint(self) -> Checkpoint:
        is_whole = not self.pauses_alone or self.unsaved == unsaved_state(self.pack.module)
        return replace(super().checkpoint(), is_whole=is_whole)

    def call(self, key: Hashable, step: Callable[[], None]) -> None:
        if self.reads:
            with self.reads.of_step(key):
                return super().call(key, step)
        super().call(key, step)
        if self.keeps_state and key == "validate" and self.progress.best_epoch.item() == self.epoch + 1:
            self.best_state = plain_state(self.pack.module)
        return None

    def still_training(self) -> list[bool]:
        if self.reads:
            self.reads.check()
        return super().still_training()

    def finish(self, runs: Sequence[Run], progress: Progress) -> None:
        if self.reads:
            self.reads.check()
            self.reads.forget()  # The runs that stay get batches of other sizes.
        if self.best_state:
            set_plain_state(self.pack.module, self.best_state)
        super().finish(runs, progress)
        is_padded = self.plan.problem.task == "graph" and self.loader.config.padded
        if is_padded and any(self.outcomes[run.key].status == "diverged" for run in runs):
            raise NotPackableError("a run diverged, and the padding may be to blame")
