"""The driver and the GPU are stand-ins here: a script named nvidia-smi, and patched answers from torch."""

import shutil
from types import SimpleNamespace

import pytest
import torch
import typer
from typer.testing import CliRunner

from gnnbench.commands.doctor import doctor
from gnnbench.doctor import examine
from gnnbench.workers.calls import GpuError
from gnnbench.workers.driver import missing_gpu_cause
from gnnbench.workers.local import LocalWorkers


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def describe(cuda=None, driver=None, **environment):
        (tools := tmp_path / "bin").mkdir()
        if driver:
            (tools / "nvidia-smi").write_text(f"#!/bin/sh\necho {driver}\n")
            (tools / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        for name in ("CUDA_VISIBLE_DEVICES", "GNNBENCH_IMAGE", "GNNBENCH_EXPECT_CUDA", "CC"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {"PATH": str(tools), **environment}.items():
            monkeypatch.setenv(name, value)

    return describe


def problems(out, data=None):
    return {finding.subject: finding.text for finding in examine(out, data) if finding.level == "problem"}


def command(*arguments):
    app = typer.Typer()
    app.command()(doctor)
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize(
    ("state", "fix"),
    [
        ({"driver": "580.1"}, "install a CUDA build"),
        ({"cuda": "13.0"}, "No NVIDIA driver answers"),
        ({"cuda": "13.0", "GNNBENCH_IMAGE": "gnnbench:cu130"}, "--gpus all"),
        ({"cuda": "13.0", "driver": "550.54.15"}, "580 or later, or use torch's CUDA 12.6 build"),
        ({"cuda": "12.6", "driver": "470.1"}, "525 or later."),
        ({"cuda": "12.6", "driver": "550.54.15", "CUDA_VISIBLE_DEVICES": ""}, "Unset it"),
        ({"cuda": "13.0", "driver": "580.1"}, "CUDA does not start"),
    ],
)
def test_each_cause_of_a_missing_gpu_has_its_fix(machine, state, fix):
    machine(**state)
    assert fix in missing_gpu_cause()


def test_a_machine_without_a_gpu_is_healthy_and_left_untouched(machine, tmp_path):
    machine()
    checked = command("--out", tmp_path / "new" / "out")
    assert checked.exit_code == 0
    assert "digits-node" in checked.stdout
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("state", [{"GNNBENCH_EXPECT_CUDA": "1"}, {"driver": "580.1"}])
def test_a_gpu_that_should_be_there_is_a_problem(machine, tmp_path, state):
    machine(**state)
    assert set(problems(tmp_path)) == {"GPU"}
    assert command("--out", tmp_path).exit_code == 1


def test_a_gpu_too_old_for_the_build_and_no_compiler(machine, tmp_path, monkeypatch):
    pytest.importorskip("triton")

    def no_kernel(*_, **__):
        raise GpuError("CUDA error: no kernel image is available", 0)

    machine(cuda="13.0", driver="580.1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name="V100", major=7, minor=0))
    monkeypatch.setattr(LocalWorkers, "submit", no_kernel)
    found = problems(tmp_path)
    assert "VARIANT=cu126" in found["GPU 0"]
    assert "Install gcc" in found["Triton"]
    monkeypatch.setenv("CC", "/bin/false")
    assert "python3-dev" in problems(tmp_path)["Triton"]


def test_folders_that_cannot_be_used(machine, tmp_path, monkeypatch):
    machine()
    (file := tmp_path / "file").touch()
    found = problems(file / "out", tmp_path / "typo")
    assert "choose another --out" in found["output folder"]
    assert "is not a folder" in found["data"]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
    assert "Free some space" in problems(tmp_path)["cache"]


def test_damaged_data_is_a_problem_and_absent_data_is_not(machine, tmp_path, real_data):
    machine()
    raw = shutil.copytree(real_data / "Cora" / "raw", tmp_path / "Cora" / "raw", copy_function=shutil.copyfile)
    ready, absent = (finding.text for finding in examine(tmp_path, tmp_path) if finding.subject == "data")
    assert "cora-link" in ready and "citeseer" in absent
    (raw / "ind.cora.graph").write_bytes(b"cut")
    assert "ind.cora.graph is not the published file" in problems(tmp_path, tmp_path)["data"]
