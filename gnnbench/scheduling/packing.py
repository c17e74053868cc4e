"""Groups a wave's runs into packs. The grouping depends on the settings and the device's total memory alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gnnbench.digest import digest
from gnnbench.engine.cost import cost_of
from gnnbench.engine.devices import Machine
from gnnbench.engine.plans import Plan, Run
from gnnbench.models.base import Trained
from gnnbench.planning.experiments import Experiment
from gnnbench.spec.hyperparameters import RATES

MEMORY_SHARE = 0.4  # of a device, for one job; estimates are rough
JOB_SECONDS = 300  # a fault loses the jobs in flight
LARGEST_PACK = 256


@dataclass(frozen=True)
class Packer:
    machine: Machine
    size: int | None  # the user's choice

    def packs(self, experiment: Experiment, runs: Sequence[Run]) -> list[Plan]:
        groups = defaultdict(list)
        for run in runs:
            groups[_likeness(experiment, run)].append(run)
        plans = []
        for group in groups.values():
            whole = Plan(experiment.problem, experiment.model, experiment.variant.stopping, group)
            count = -(-len(group) // self._most_runs(whole))
            plans += [whole.of(group[len(group) * i // count : len(group) * (i + 1) // count]) for i in range(count)]
        return plans

    def seconds(self, plan: Plan) -> float:
        return cost_of(plan).seconds(len(plan.runs), plan.stopping.epochs, self.machine.cuda)

    def _most_runs(self, plan: Plan) -> int:
        if not isinstance(plan.model, Trained) or plan.model.unpackable(plan.problem.shape):
            return 1
        if self.size or not self.machine.cuda:
            return self.size or 1
        cost, epochs = cost_of(plan), plan.stopping.epochs
        floor, each = cost.seconds(0, epochs, True), cost.seconds(1, epochs, True) - cost.seconds(0, epochs, True)
        # Where even one run is long, runs that at most double the time still come almost free.
        by_time = max(JOB_SECONDS - floor, floor) / each
        return max(1, int(min(LARGEST_PACK, MEMORY_SHARE * self.machine.memory / cost.memory, by_time)))


def _likeness(experiment: Experiment, run: Run) -> str:
    """Equal for runs that can share a pack."""
    problem, per_run = (
        experiment.problem,
        experiment.model.per_run if isinstance(experiment.model, Trained) else (),
    )
    shared = {key: value for key, value in run.params.items() if key not in per_run}
    dropping = [run.params[key] > 0 for key in RATES if key in per_run and key in run.params]
    if problem.task == "graph":
        feeding = -(-len(run.split.train.items) // run.params.get("batch_size", 1))  # steps per epoch
    else:
        feeding = run.split.fold if problem.task == "link" or problem.scaled else 0
    return digest(shared, dropping, feeding)
