"""The one training loop."""

from collections.abc import Generator, Hashable, Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

from gnnbench.engine.adam import Adam
from gnnbench.engine.pack import Pack
from gnnbench.engine.plans import Outcome, Plan, Run
from gnnbench.engine.stopping import Progress
from gnnbench.engine.streams import Stream
from gnnbench.metrics import metric_named
from gnnbench.models.base import Trained
from gnnbench.tasks.base import DeviceData, Loader, LoaderConfig
from gnnbench.tasks.batch import Batch


class Trainer:
    def __init__(self, plan: Plan, data: DeviceData, stream: Stream, sparse: bool = True) -> None:
        assert isinstance(plan.model, Trained)
        self.plan, self.model, self.data, self.stream, self.sparse = plan, plan.model, data, stream, sparse
        shape, self.metric = plan.problem.shape, plan.problem.metric
        self.input_names = self.model.inputs(shape)
        modules = self.model.initial(shape, [(run.params, run.seed) for run in plan.runs])
        self.pack = Pack.stack(modules, data.device, data.dtype)
        self.adam = Adam(self.pack, self.model, [run.params for run in plan.runs], plan.stopping.epochs)
        self.progress = Progress(self.pack, plan.stopping, metric_named(self.metric).higher_is_better)
        self._serve(plan.runs)
        stream.begin()

    def train(self) -> Generator[None, None, dict[str, Outcome]]:
        """Pauses after each epoch, so that several packs can take turns. Returns the outcomes by run key."""
        outcomes: dict[str, Outcome] = {}
        for epoch in range(1, self.plan.stopping.epochs + 1):
            self.adam.begin(epoch - 1)
            for size in self.loader.steps(epoch):
                self.stream.call(("step", size), partial(self._step, size))
            self.stream.call("validate", self._validate)
            self.progress.curves[:, epoch - 1] = self.progress.latest
            yield
            last = epoch == self.plan.stopping.epochs
            if last or epoch % self.stream.look_every == 0:
                going = [active and not last for active in self.progress.active.tolist()]
                if 2 * sum(going) <= len(going):
                    outcomes |= self._retire(going)
                if not any(going):
                    break
        return {run.key: outcomes[run.key] for run in self.plan.runs}

    def outputs(self, pack: Pack, batch: Batch) -> tuple[Tensor, Tensor | None]:
        outputs, penalty = pack(batch.inputs(self.input_names))
        if self.model.is_user_code:
            pack.reclaim()
        return batch.scored(outputs), penalty

    @torch.no_grad()
    def predict(self, pack: Pack, batches: Iterable[Batch]) -> Tensor:
        pack.set_training(False)
        return torch.cat([self.outputs(pack, batch)[0] for batch in batches], 1)

    def _loader(self, runs: Sequence[Run]) -> Loader:
        splits, seeds = [run.split for run in runs], [run.seed for run in runs]
        return self.data.loader(
            LoaderConfig(splits, seeds, runs[0].params, len(runs) > 1 or self.stream.captures, self.sparse)
        )

    def _serve(self, runs: Sequence[Run]) -> None:
        self.runs, self.loader = runs, self._loader(runs)
        parts = [split.val for split in self.loader.config.distinct]
        self.val_batches = list(self.loader.held_out([part.items for part in parts]))
        self.val_targets = self.loader.labeller.of([part.labels for part in parts])
        self.stream.wait()

    def _step(self, size: Hashable) -> None:
        batch, targets = self.loader.step(size)
        self.pack.set_training(True)
        outputs, penalty = self.outputs(self.pack, batch)
        losses = targets.loss(outputs) if penalty is None else targets.loss(outputs) + penalty
        self.adam.step(self.pack.weights, self.pack.gradients(losses), self.pack.unused)
        self.progress.add_step(losses)

    def _validate(self) -> None:
        outputs = self.predict(self.pack, self.val_batches)
        # An overflow in Adam would freeze the weights at finite nonsense.
        checksum = outputs.flatten(1).sum(1) + self.adam.square.sum(1)
        loss, metric = self.val_targets.loss(outputs), self.val_targets.metric(self.metric, outputs)
        self.progress.add_epoch(self.pack, loss, metric, checksum)

    def _retire(self, going: list[bool]) -> dict[str, Outcome]:
        """Finish the runs that have stopped, and go on with a smaller pack."""
        self.stream.forget()
        mask, old = torch.tensor(going, device=self.data.device), self.pack
        weights, buffers = old.weights[mask], {name: buffer[mask] for name, buffer in old.buffers.items()}
        stopped = [run for run, goes in zip(self.runs, going, strict=True) if not goes]
        outcomes = self._finish(stopped, self.progress.select(~mask))
        if any(going):
            self.pack = Pack(old.module, weights, buffers)
            self.adam, self.progress = self.adam.select(mask), self.progress.select(mask)
            self._serve([run for run in self.runs if run.key not in outcomes])
        return outcomes

    def _finish(self, runs: Sequence[Run], progress: Progress) -> dict[str, Outcome]:
        predictions, diverged = None, progress.diverged
        if runs[0].split.test_items is not None:
            loader, best = self._loader(runs), Pack(self.pack.module, progress.weights, progress.buffers)
            batches = loader.held_out(
                [split.test_items for split in loader.config.distinct if split.test_items is not None]
            )
            scores = loader.labeller.predictions(self.predict(best, batches)).float()
            predictions, diverged = scores.cpu().numpy(), diverged | ~scores.flatten(1).sum(1).isfinite()
        curves, parameters, outcomes = progress.curves.cpu().numpy(), progress.weights.shape[1], {}
        columns = (diverged, progress.epochs, progress.best_epoch, progress.best)
        for row, (run, *values) in enumerate(zip(runs, *(column.tolist() for column in columns), strict=True)):
            failed, epochs, best_epoch, (_, loss, metric) = values
            common = {"epochs": epochs, "parameters": parameters, "curves": curves[row, :epochs]}
            if failed:
                reason = f"non-finite loss or output by epoch {epochs} with lr={run.params['lr']:g}; try a lower lr"
                outcomes[run.key] = Outcome("diverged", reason, **common)
                continue
            test = run.split.test_items
            own = None if predictions is None or test is None else predictions[row, : len(test)]
            outcomes[run.key] = Outcome(
                "ok", best_epoch=best_epoch, val=metric, val_loss=loss, predictions=own, **common
            )
        return outcomes
