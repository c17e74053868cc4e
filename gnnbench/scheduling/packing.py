"""Groups a wave's runs into packs. The grouping depends only on the settings and on the device's total memory."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from gnnbench.digest import digest
from gnnbench.engine.cost import cost_of
from gnnbench.engine.devices import Machine
from gnnbench.engine.plans import Plan, Run
from gnnbench.models.base import Trained
from gnnbench.planning.experiments import Experiment
from gnnbench.spec.hyperparameters import DECAYS, PER_RUN

MEMORY_SHARE = 0.4  # A job is planned for this share of a device's memory, since the estimates are rough.
JOB_SECONDS = 300  # Jobs are kept short, since a fault loses those in flight.
LARGEST_PACK = 256


@dataclass(frozen=True)
class Packer:
    machine: Machine
    size: int | None = None  # the user's choice

    def packs(self, experiment: Experiment, runs: Sequence[Run]) -> list[Plan]:
        groups = defaultdict(list)
        for run in runs:
            groups[_pack_key(experiment, run)].append(run)
        plans = []
        for group in groups.values():
            whole = Plan(
                experiment.problem_of(group[0].split.fold), experiment.model, experiment.variant.stopping, group
            )
            count = -(-len(group) // self._most_runs(whole))
            plans += [whole.of(group[len(group) * i // count : len(group) * (i + 1) // count]) for i in range(count)]
        return plans

    def seconds(self, plan: Plan) -> float:
        return cost_of(plan).seconds(len(plan.runs), plan.end - plan.start, self.machine.cuda)

    def memory(self, plan: Plan) -> float:
        return cost_of(plan).bytes(len(plan.runs), self.machine.cuda)

    def _most_runs(self, plan: Plan) -> int:
        if not isinstance(plan.model, Trained):
            return 1
        if self.size or not self.machine.cuda:
            return self.size or 1
        cost, epochs = cost_of(plan), plan.end - plan.start
        floor, each = cost.seconds(0, epochs, True), cost.seconds(1, epochs, True) - cost.seconds(0, epochs, True)
        # Even where one run is long, further runs come almost free until they double the time.
        by_time = max(JOB_SECONDS - floor, floor) / each
        by_memory = (MEMORY_SHARE * self.machine.memory - cost.bytes(0, True)) / cost.memory
        return max(1, int(min(LARGEST_PACK, by_memory, by_time)))


def _pack_key(experiment: Experiment, run: Run) -> Hashable:
    """Return a value that is equal for the runs that can share a pack."""
    model = experiment.model
    if not isinstance(model, Trained):
        return run.key
    problem, split = experiment.problem_of(run.split.fold), run.split
    # The runs may differ in a dropout rate only where all of them drop.
    rates = [key for key in model.per_run if key not in PER_RUN and key not in DECAYS]
    free = {*model.per_run} - {
        key for key in rates if not (type(rate := run.params.get(key)) is float and 0 < rate < 1)
    }
    shared = {key: value for key, value in run.params.items() if key not in free}
    # A model's own loss must get no padding.
    trained = len(split.train.items) if model.needs(problem.shape).scored_labels else None
    fold = split.fold if model.depends_on_fold else None
    return digest(shared), problem.key, trained, fold, experiment.evaluator.task.pack_key(split, run.params)
