import shutil
from dataclasses import dataclass
from pathlib import Path

import mirrored
import pytest
import trials

import gnnbench


@dataclass
class Study:
    """One command, and the folder that it leaves when nothing goes wrong."""

    benchmark: str
    settings: dict
    unbroken: Path

    def run(self, out, **more):
        return gnnbench.run(self.benchmark, out=out, **{"mlflow": False, "workers": 2} | self.settings | more)

    def arguments(self, out):
        flags = [f"--{key}={value}" for key, value in self.settings.items()]
        return ["run", self.benchmark, "--workers=2", f"--out={out}", *flags]


@pytest.fixture(scope="session")
def study_of(tmp_path_factory):
    def make(**settings):
        folder = tmp_path_factory.mktemp("study")
        settings = {"models": f"gcn,{trials.net(folder)}", "trials": 6, "wave": 3, "seeds": 2} | settings
        study = Study(trials.rings(folder), settings, folder / "unbroken")
        assert study.run(study.unbroken).complete
        return study

    return make


@pytest.fixture(scope="session")
def study(study_of):
    return study_of()


@pytest.fixture
def finish(empty_mlflow, monkeypatch):
    """Resumes, and checks that the fault left no trace in the ledger or in MLflow."""
    from gnnbench.mirror.address import resolve
    from gnnbench.mirror.sync import Mirror

    monkeypatch.setenv("GNNBENCH_TRACKING_URI", "")

    def check(study, out):
        kept = trials.commits(out)
        results = study.run(out)
        trials.assert_same_bits(out, study.unbroken)
        assert kept <= trials.commits(out)
        assert {key for key, _ in trials.commits(out)} == {key for key, _ in trials.commits(study.unbroken)}
        if not (out / "mlflow.db").exists():
            shutil.copy(empty_mlflow, out)
        Mirror(out, resolve(out, None), False).catch_up()  # what `run` ends with, less the start of a process
        logged = mirrored.runs(out).values()  # which fails on a duplicate
        assert {run.info.status for run in logged} == {"FINISHED"}
        mlflow, folds = mirrored.client(out), [run for run in logged if run.data.tags["kind"] == "fold"]
        for stage, score, series in (("search", "val", "by_trial"), ("final", "test", "by_repeat")):
            points = [
                value for run in folds for _, value in mirrored.history(mlflow, run, f"{series}/{score}_accuracy")
            ]
            assert sorted(points) == sorted(results.runs[score][results.runs["stage"] == stage])
        means = [run.data.metrics["test_accuracy"] for run in logged if run.data.tags["kind"] == "model"]
        assert sorted(means) == sorted(results.leaderboard()["mean"])

    return check
