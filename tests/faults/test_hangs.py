"""Models that stop making progress."""

from pathlib import Path

import pytest
import trials

import gnnbench
from gnnbench.usercode import pulse


def run(folder, models, **settings):
    settings = {"trials": 0, "seeds": 1, "workers": 1, "mlflow": False, "out": folder / "out"} | settings
    return gnnbench.run(trials.rings(folder), models=models, **settings)


def test_a_model_that_hangs_is_named_and_fails_and_a_later_command_trains_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pulse, "LONG_SILENCE", 1)
    models = [trials.net(tmp_path), "gcn"]
    (tmp_path / "stall").touch()
    # If each of its 200 runs waited for the limit, this test would take ten minutes.
    results = run(tmp_path, models, timeout=3, seeds=100, epochs=3)
    assert results.leaderboard().set_index("model")["status"].to_dict() == {"gcn": "ok", "Net": "0/200"}
    assert "no progress for 3 s" in results.problems()[0]
    assert capsys.readouterr().err.count("Net on rings has made no progress for 1 s") == 1
    (tmp_path / "stall").unlink()
    assert run(tmp_path, models, epochs=3).complete


def test_the_limit_does_not_count_a_long_run_that_makes_progress(tmp_path):
    model = trials.net(tmp_path)
    (tmp_path / "net.py").write_text(
        trials.NET.replace("        if self.steps", "        time.sleep(0.05)\n        if self.steps")
    )
    assert run(tmp_path, model, timeout=3, folds=1, epochs=45).complete


@pytest.mark.parametrize("place", ["import torch\n", "self.steps = 0\n", "self.steps += self.training\n"])
def test_a_model_that_hangs_before_training_fails_with_its_line(tmp_path, place):
    model = trials.net(tmp_path)
    Path(tmp_path / "net.py").write_text(trials.NET.replace(place, f"{place.strip()}; time.sleep(3600)\n"))
    plan = gnnbench.plan(trials.rings(tmp_path), models=[model, "gcn"], timeout=0.5, out=tmp_path / "out")
    assert plan["status"].tolist() == ["failed", "to run"]
    assert "no progress for 0.5 s" in plan["reason"][0] and "time.sleep(3600)" in plan["reason"][0]
