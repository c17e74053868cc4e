"""The real command line, with real workers on null GPUs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nullgpu
import pytest
import trials

from gnnbench.store import ledger

pytestmark = pytest.mark.nullgpu
TINY = "run digits-node digits-graph digits-link --models gcn --trials 2 --seeds 2 --folds 2 --epochs 3 --no-mlflow"
# Its runs note their process. They wait until three processes are training, and one of them then catches an error for
# lack of memory.
SOCIABLE = """
import os, pathlib, time
import torch

class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.out, self.steps = torch.nn.Linear(in_channels, out_channels), 0

    def forward(self, x, edge_index):
        self.steps += self.training
        if self.steps == 3 and x.is_cuda:
            pathlib.Path(f"{os.getpid()}.pid").touch()
            while len(list(pathlib.Path().glob("*.pid"))) < 3:
                time.sleep(0.1)
            try:
                os.remove("greedy")
                torch.empty(2**40, device=x.device)
            except (FileNotFoundError, torch.OutOfMemoryError):
                pass
        return self.out(x)
"""


@pytest.fixture
def gnnbench(tmp_path):
    def command(line, **environment):
        arguments = [sys.executable, "-m", "gnnbench", *line.split()]
        return subprocess.run(arguments, env=os.environ | environment, cwd=tmp_path, capture_output=True, text=True)

    return command


def assert_trained(done, folder, kernels="triton", device="Null GPU"):
    """Every run is there, none has failed, and no pack took a way round."""
    assert done.returncode == 0, done.stderr
    assert "one at a time" not in done.stderr and "could not be timed" not in done.stderr
    with ledger.read(folder / "gnnbench-out") as book:
        packs, results = book.packs(), book.results()
        assert set(book.runs()["status"]) - {"pruned"} == {"ok"} and {result.state for result in results} == {
            "finished"
        }
    assert set(packs["note"]) == {""}
    for environment in map(json.loads, packs["environment"]):
        assert environment["kernels"].startswith(kernels) and environment["device"].startswith(device)
    return packs


def test_a_search_on_all_three_tasks_and_two_gpus(gnnbench, tmp_path, real_data, counted):
    line = "run cora enzymes cora-link --models gcn,gat,gin --trials 4 --seeds 2 --folds 2 --epochs 20"
    done = gnnbench(line, GNNBENCH_DATA=str(real_data))
    packs = assert_trained(done, tmp_path)
    assert "died" not in done.stderr and "catch up" not in done.stderr
    assert counted().devices == 0b11 and counted().captures >= 2 * len(packs)


@pytest.mark.parametrize(("option", "gpus", "used"), [("", 1, 0b01), ("--device cuda:1", 2, 0b10)])
def test_one_gpu_trains_and_verifies(option, gpus, used, gnnbench, tmp_path, counted):
    assert_trained(gnnbench(f"{TINY} {option}", NULL_GPUS=str(gpus)), tmp_path)
    assert list(Path(os.environ["GNNBENCH_CACHE"]).glob("triton/*/_product.cubin"))
    replays, checked = counted().replays, gnnbench(f"verify gnnbench-out --sample 3 {option}", NULL_GPUS=str(gpus))
    # The audit rightly finds that runs which read as zeros have no learning curve.
    assert "Traceback" not in checked.stderr and "Packs to replay: 3" in checked.stderr
    assert counted().replays > replays and counted().devices == used


def test_a_result_is_inspected_on_a_gpu(gnnbench, tmp_path, counted):
    assert_trained(
        gnnbench("run digits-link --models gcn --trials 0 --seeds 1 --folds 1 --epochs 3 --no-mlflow"), tmp_path
    )
    replays, done = counted().replays, gnnbench("inspect gnnbench-out digits-link gcn")
    assert done.returncode == 0 and counted().replays > replays, done.stderr


def test_the_cpu_of_a_gpu_host_trains_a_users_model(gnnbench, tmp_path, counted):
    line = f"run digits-node --models {trials.net(tmp_path)} --trials 0 --seeds 1 --epochs 3 --no-mlflow --device cpu"
    assert_trained(gnnbench(line), tmp_path, kernels="torch", device="")
    assert counted().kernels == 0


def test_a_users_runs_share_one_gpu_and_one_that_lacks_memory_starts_again(gnnbench, tmp_path, counted):
    (tmp_path / "net.py").write_text(SOCIABLE)
    (tmp_path / "greedy").touch()
    line = "run digits-node --models ./net.py:Net --trials 4 --seeds 1 --folds 1 --epochs 3 --no-mlflow --timeout 100"
    done = gnnbench(f"{line} --workers 3", NULL_GPUS="1")
    assert done.returncode == 0 and "died" not in done.stderr, done.stderr
    assert len(list(tmp_path.glob("*.pid"))) >= 3 and counted().kernels
    assert (
        done.stderr.count("ran out of memory on a shared GPU") == done.stderr.count("runs alone: it keeps state") == 1
    )
    assert trials.sql(tmp_path / "gnnbench-out", "SELECT status FROM runs") == [("ok",)] * 5


def test_a_machine_with_no_compiler_trains_with_torchs_kernels(gnnbench, tmp_path, counted):
    bare = {"PATH": str(tmp_path), "TRITON_CACHE_DIR": str(tmp_path / "triton"), "NULL_GPUS": "1"}
    done = gnnbench(f"{TINY} --models gat --set decoder=mlp", **bare)
    assert_trained(done, tmp_path, kernels="torch")
    assert done.stderr.count("Triton does not work here") == 1
    assert counted().triton_variants == 0 < counted().captures


def test_a_dead_context_ends_its_worker_and_fails_no_run(gnnbench, tmp_path, counted):
    nullgpu.counters().fuse = 5
    done = gnnbench(TINY, NULL_GPUS="1")
    assert_trained(done, tmp_path)
    assert done.stderr.count("A worker died (CUDA error: an illegal memory access was encountered)") == 1


def test_a_gpu_that_cannot_start_stops_the_command_with_its_own_error(gnnbench):
    done = gnnbench(TINY, NULL_GPU_BUSY="1")
    assert done.returncode == 2 and "GPU 1 cannot compute" in done.stderr and "busy or unavailable" in done.stderr
    assert "memory" not in done.stderr and "Traceback" not in done.stderr


def test_the_doctor_trains_a_captured_pack_on_each_gpu(gnnbench, counted):
    done = gnnbench("doctor", COLUMNS="300")
    assert done.returncode == 0 and done.stdout.count("trains a captured pack") == 2
    assert counted().devices == 0b11


def test_the_doctor_finds_a_gpu_on_which_no_worker_starts(gnnbench):
    done = gnnbench("doctor", COLUMNS="300", NULL_GPU_BUSY="0")
    (problem,) = [line for line in done.stdout.splitlines() if line.startswith("problem")]
    assert done.returncode == 1 and "GPU 0" in problem and "busy or unavailable" in problem
