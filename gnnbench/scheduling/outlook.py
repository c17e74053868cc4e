"""What is left of each result's forecast, corrected by how long its finished runs have really taken."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gnnbench.scheduling.forecast import Forecast
from gnnbench.search.selection import Wave
from gnnbench.store.records import RunRecord

TRUST = 0.03  # Until about this share of a result is done, the pace of all results counts more than its own.


@dataclass
class Account:
    """One result's progress. All its times are seconds on one worker."""

    parts: Sequence[Forecast]  # from `forecast_by_rung`
    runs: int = 0  # that are finished
    done: float = 0  # their share of the forecast
    spent: float = 0  # what they have taken
    _per_run: float = 0
    _earlier: Mapping[str, float] = field(default_factory=dict)  # what each survivor has taken up to its rung

    @property
    def total(self) -> float:
        return sum(part.seconds for part in self.parts)

    def begin(self, wave: Wave) -> None:
        """If a rung has more survivors than was forecast, the later ones are taken to have more too."""
        stage = len(self.parts) - 1 if wave.stage == "final" else wave.rungs
        if expected := self.parts[stage].survivors:
            self.parts = [*self.parts[:stage], *(part.times(len(wave.runs) / expected) for part in self.parts[stage:])]
        self.done = max(self.done, sum(part.seconds for part in self.parts[:stage]))  # A rung may have had no survivor.
        self._per_run = self.parts[stage].seconds / (self.parts[stage].runs or len(wave.runs))
        self._earlier = {run.key: before.seconds for run, before in zip(wave.runs, wave.earlier, strict=False)}

    def add(self, records: Iterable[RunRecord]) -> None:
        """Count runs of the current wave as finished."""
        for record in records:
            self.runs, self.done = self.runs + (not self._earlier), self.done + self._per_run
            self.spent += record.seconds - self._earlier.get(record.key, 0)


def seconds_left(accounts: Mapping[str, Account]) -> dict[str, float]:
    """Return each result's seconds on one worker."""
    done = sum(account.done for account in accounts.values())
    spent = sum(account.spent for account in accounts.values())
    usual = spent / done if done and spent else 1

    def left(account: Account) -> float:
        total = account.total
        prior = TRUST * total
        pace = (account.spent + usual * prior) / (account.done + prior) if prior else usual
        return max(total - account.done, 0) * pace

    return {key: left(account) for key, account in accounts.items()}
