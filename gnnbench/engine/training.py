"""The one training loop."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gnnbench.engine.adam import Adam
from gnnbench.engine.checkpoints import Checkpoint
from gnnbench.engine.cost import cost_of
from gnnbench.engine.pack import Pack, Weights
from gnnbench.engine.plans import Outcome, Plan, Run
from gnnbench.engine.predictor import Predictor
from gnnbench.engine.stopping import Progress
from gnnbench.engine.streams import Stream
from gnnbench.metrics import metric_named
from gnnbench.models.base import Trained
from gnnbench.tasks.base import CPU, LoaderConfig, Task
from gnnbench.tasks.batch import Batch
from gnnbench.tasks.targets import Truth


class Trainer:
    """Trains one pack. `runs` holds those that are still in it, and `outcomes` those that have left it."""

    def __init__(
        self, plan: Plan, task: Task, stream: Stream, sparse: bool = True, shared_seed: int | None = None
    ) -> None:
        """With a `shared_seed`, the runs must be of one fold, and all take the batches that it draws."""
        assert isinstance(plan.model, Trained)
        self.plan, self.model, self.task, self.stream, self.sparse = plan, plan.model, task, stream, sparse
        self.shared_seed, self.needs = shared_seed, self.model.needs(task.shape)
        self.epoch, self.run_epochs = 0, 0  # The second adds up the sizes that the pack had in each epoch.
        self.outcomes: dict[str, Outcome] = {}
        self.paused: dict[str, Checkpoint] = {}  # the state of each run that has reached its rung without stopping
        modules = self.model.initial(task.shape, [(run.params, run.seed) for run in plan.runs])
        self.pack = Pack.stack(modules, task.device, task.dtype)
        self.adam = Adam(self.pack, self.model, [run.params for run in plan.runs], plan.stopping.epochs)
        self.progress = Progress(self.pack, plan.stopping, metric_named(plan.problem.metric).higher_is_better)
        self._load_data(plan.runs)
        stream.begin()

    def train(self, turn: int | None = None) -> Iterator[None]:
        """Train until every run has an outcome, pausing after each epoch and, if given, after each `turn` steps."""
        while self._settle():
            self.adam.begin(self.epoch)
            for step, size in enumerate(self.loader.steps(self.epoch + 1), 1):
                self.call(("step", size), partial(self._step, size))
                if turn and step % turn == 0:
                    yield
            self.call("validate", self._validate)
            self.progress.curves[:, self.epoch] = self.progress.latest
            self.epoch, self.run_epochs = self.epoch + 1, self.run_epochs + len(self.runs)
            yield

    def call(self, key: Hashable, step: Callable[[], None]) -> None:
        self.stream.call(key, step)

    def checkpoint(self) -> Checkpoint:
        """Save the state after an epoch. A new trainer of the same plan continues from it with the same bits."""
        state = self.pack.state().to(CPU), self.adam.to(CPU), self.progress.to(CPU)
        return Checkpoint(self.epoch, dict(self.outcomes), *state, self.stream.random_state())

    def restore(self, saved: Checkpoint) -> None:
        self.epoch, self.outcomes, device = saved.epoch, dict(saved.outcomes), self.task.device
        self.stream.forget()
        self._continue_with(saved.weights.to(device), saved.adam.to(device), saved.progress.to(device))
        self.stream.set_random_state(saved.random_state)

    def resume(self, runs: Sequence[Checkpoint]) -> None:
        """Continue each run from its own state, whichever pack it has paused in. Without whole ones, all start anew."""
        if all(run.is_whole for run in runs):
            self.restore(self.checkpoint().filled_from(runs))

    def still_training(self) -> list[bool]:
        """Read the stop flags, which makes the host wait for the device."""
        return self.progress.active.tolist()

    def losses(self, batch: Batch, truth: Truth) -> tuple[Tensor, Tensor]:
        """Return the outputs of a training step, and each run's loss."""
        self.pack.set_training(True)
        outputs, term = Predictor(self.model, self.pack, self.loader.config).forward(self.task, batch)
        if term is not None and (self.needs.scored_labels or self.model.term_replaces_loss):
            return outputs, term
        if self.needs.samples:
            losses = torch.stack([truth.training_loss(each, self.loss_options) for each in outputs.unbind(2)]).mean(0)
        else:
            losses = truth.training_loss(outputs, self.loss_options)
        return outputs, losses if term is None else losses + term

    def predict(self, pack: Pack, batches: Iterable[Batch]) -> Tensor:
        return Predictor(self.model, pack, self.loader.config).outputs(self.task, batches)

    def _config(self, runs: Sequence[Run]) -> LoaderConfig:
        fitted = [self.task.preprocessing(run.split) for run in runs]
        options = [self.model.training_options(run.params) for run in runs]
        scalings = [each["word_scaling"] for each in options]
        return LoaderConfig(fitted, options[0], self.sparse, needs=self.needs, word_scalings=scalings)

    def _load_data(self, runs: Sequence[Run]) -> None:
        train, seeds = [run.split.train for run in runs], [run.seed for run in runs]
        config = replace(self._config(runs), train=train, seeds=seeds, padded=len(runs) > 1 or self.stream.captures)
        if self.shared_seed is not None:
            config = replace(config, train=train[:1], seeds=[self.shared_seed], padded=False)
        self.runs, self.loader = runs, self.task.loader(config)
        parts = self.loader.distinct([run.split.val for run in runs])
        self.val_batches = list(self.loader.held_out([part.items for part in parts]))
        self.val_truth = self.loader.truth([part.labels for part in parts])
        options = [self.model.training_options(run.params) for run in runs]
        self.loss_options = self.loader.target.loss_options(options, [part.labels for part in train], self.task.tensor)
        self.stream.wait()  # Other streams will read the data that this has moved to the device.

    def _step(self, size: Hashable) -> None:
        losses = self.losses(*self.loader.step(size))[1]
        self.adam.step(self.pack.weights, self.pack.gradients(losses), self.pack.unused)
        self.progress.add_step(losses)

    def _validate(self) -> None:
        outputs = self.predict(self.pack, self.val_batches)
        # Adam's state is checked too, since an overflow there would freeze the weights at finite nonsense.
        checksum = outputs.flatten(1).sum(1) + self.adam.square.sum(1)
        loss, metric = self.val_truth.loss(outputs), self.val_truth.metric(self.plan.problem.metric, outputs)
        self.progress.add_epoch(self.pack, loss, metric, checksum, self.adam.decay)
        self.adam.add_epoch(loss)

    def _settle(self) -> bool:
        """Let the stopped runs leave the pack if that pays, and tell whether any run is left."""
        last = self.epoch == self.plan.end
        if not last and (self.epoch == self.plan.start or self.epoch % self.stream.epochs_between_looks):
            return True
        if last and self.epoch < self.plan.stopping.epochs:
            saved, rows = self.checkpoint(), np.flatnonzero(self.still_training()).tolist()
            self.paused = {self.runs[row].key: saved.of_run(row) for row in rows}
        going = np.zeros(len(self.runs), bool) if last else np.array(self.still_training())
        if going.any() and not self._shrinking_pays(int(going.sum())):
            return True
        self.stream.forget()
        staying, leaving = (torch.as_tensor(np.flatnonzero(mask), device=self.task.device) for mask in (going, ~going))
        state = self.pack.state().select(staying)  # It is taken first, since predicting may edit a lone module.
        self.finish(
            [run for run, goes in zip(self.runs, going, strict=True) if not goes], self.progress.select(leaving)
        )
        if going.any():
            self._continue_with(state, self.adam.select(staying), self.progress.select(staying))
        return bool(going.any())

    def _shrinking_pays(self, going: int) -> bool:
        if 2 * going > len(self.runs):
            return False
        cost, epochs = cost_of(self.plan), self.plan.end - self.epoch
        saved = cost.seconds(len(self.runs), epochs, cuda=True) - cost.seconds(going, epochs, cuda=True)
        return saved >= self.stream.shrink_seconds

    def _continue_with(self, weights: Weights, adam: Adam, progress: Progress) -> None:
        self.pack, self.adam, self.progress = Pack(self.pack.module, weights), adam, progress
        self._load_data([run for run in self.plan.runs if run.key not in self.outcomes])

    def finish(self, runs: Sequence[Run], progress: Progress) -> None:
        """Give the runs that leave the pack their outcomes."""
        predictions: Sequence[np.ndarray | None] = [None] * len(runs)
        if tests := [run.split.test_items for run in runs if run.split.test_items is not None]:
            best = Pack(self.pack.module, progress.best_weights())
            predictions = Predictor(self.model, best, self._config(runs)).predict(self.task, tests)
        curves, parameters = progress.curves.cpu().numpy(), progress.weights.shape[1]
        columns = (
            column.tolist() for column in (progress.diverged, progress.epochs, progress.best_epoch, progress.best)
        )
        for run, curve, predicted, *values in zip(runs, curves, predictions, *columns, strict=True):
            diverged, epochs, best_epoch, (_, loss, metric) = values
            outcome = Outcome("ok", "", epochs, best_epoch, metric, loss, parameters, curve[:epochs], predicted)
            if run.key in self.paused:
                outcome = replace(outcome, status="pruned")
            if diverged or (predicted is not None and not np.isfinite(predicted).all()):
                reason = f"non-finite loss or output by epoch {epochs} with lr={run.params['lr']:g}; try a lower lr"
                outcome = Outcome("diverged", reason, epochs, parameters=parameters, curves=curve[:epochs])
            self.outcomes[run.key] = outcome
