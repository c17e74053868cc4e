"""Checks of the machine, each with its fix. Nothing is downloaded, and nothing is left behind."""

import os
import shutil
import subprocess
import sysconfig
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

import torch

from gnnbench.data.cache import cache_folder
from gnnbench.data.downloads import Remote, fetch
from gnnbench.data.remotes import source_files, split_files
from gnnbench.errors import MissingDataError
from gnnbench.spec import catalog
from gnnbench.spec.user_sources import UserSource

Level = Literal["ok", "note", "problem"]
# The oldest NVIDIA driver for each major version of CUDA.
DRIVER_FOR_CUDA = {"12": 525, "13": 580}
OLDER_BUILD = "torch's CUDA 12.6 build (for the image: --build-arg VARIANT=cu126)"
LOW_SPACE = 2**30


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Level
    text: str


def examine(out: Path, data: Path | None) -> Iterator[Finding]:
    yield from _accelerators()
    yield _folder("output folder", out, "choose another --out")
    yield _folder("cache", cache_folder(), "set GNNBENCH_CACHE to another folder")
    yield from _data(data)


def missing_gpu_cause() -> str:
    """The likeliest reason why torch finds no GPU, and the fix."""
    driver, cuda = _driver(), torch.version.cuda
    if cuda is None:
        return f"torch {torch.__version__} is built without CUDA. To use an NVIDIA GPU, install a CUDA build of torch."
    if driver is None and "GNNBENCH_IMAGE" in os.environ:
        return (
            "The container sees no NVIDIA driver. Start it with `docker run --gpus all`, "
            "on a host that has the driver and the NVIDIA Container Toolkit."
        )
    if driver is None:
        return "No NVIDIA driver answers. Install one, and check it with `nvidia-smi`."
    if int(driver.split(".")[0]) < (needed := DRIVER_FOR_CUDA.get(cuda.split(".")[0], 0)):
        other = f", or use {OLDER_BUILD}" if needed > DRIVER_FOR_CUDA["12"] else ""
        return f"Driver {driver} is too old for CUDA {cuda}. Upgrade it to {needed} or later{other}."
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES is '{visible}', which may hide every GPU. Unset it."
    return f"Driver {driver} answers, but CUDA does not start. Restart the container, or after an upgrade the machine."


def _driver() -> str | None:
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, check=True, text=True, timeout=20).stdout.split()[0]
    except (OSError, subprocess.SubprocessError, IndexError):
        return None


def _accelerators() -> Iterator[Finding]:
    driver = _driver()
    yield Finding("torch", "ok", f"{torch.__version__}, CUDA {torch.version.cuda or 'not included'}")
    yield Finding("driver", "ok", f"NVIDIA {driver}") if driver else Finding("driver", "note", "none answers")
    with warnings.catch_warnings(action="ignore"):  # torch's own account of the same faults
        if not torch.cuda.is_available():
            expected = driver or os.environ.get("GNNBENCH_EXPECT_CUDA")
            yield Finding("GPU", "problem" if expected else "note", f"None; the CPU trains. {missing_gpu_cause()}")
            return
        findings = [_gpu(index) for index in range(torch.cuda.device_count())]
    yield from findings
    yield _triton()


def _gpu(index: int) -> Finding:
    subject, device = f"GPU {index}", torch.cuda.get_device_properties(index)
    try:
        torch.ones(1, device=f"cuda:{index}").sum().item()
    except RuntimeError as error:
        too_old = (device.major, device.minor) < (7, 5)  # CUDA 13 starts at Turing
        fix = f"Use {OLDER_BUILD}." if too_old else "See with `nvidia-smi` whether another process holds it."
        return Finding(subject, "problem", f"{device.name} cannot compute: {str(error).splitlines()[0]}. {fix}")
    return Finding(subject, "ok", f"{device.name}, {device.total_memory / 2**30:.0f} GiB")


def _triton() -> Finding:
    if not find_spec("triton"):
        return Finding("Triton", "note", "Not installed, so sparse products are slower. On Linux: pip install triton.")
    compiler = shutil.which(os.environ.get("CC") or "gcc") or shutil.which(os.environ.get("CC") or "clang")
    if not compiler:
        return Finding("Triton", "problem", "No C compiler. Install gcc and libc6-dev, or point CC at one.")
    include = f"-I{sysconfig.get_path('include')}"
    probe = subprocess.run([compiler, include, "-E", "-"], input=b"#include <Python.h>\n", capture_output=True)
    if probe.returncode:
        return Finding("Triton", "problem", f"{compiler} cannot read Python.h. Install python3-dev and libc6-dev.")
    return Finding("Triton", "ok", f"compiles with {compiler}")


def _folder(subject: str, folder: Path, otherwise: str) -> Finding:
    folder = folder.absolute()
    nearest = next(path for path in [folder, *folder.parents] if os.path.lexists(path))
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        mounted = 'Create the folder before mounting it, and add --user "$(id -u):$(id -g)" to `docker run`'
        fix = mounted if "GNNBENCH_IMAGE" in os.environ else "Give yourself write access"
        return Finding(subject, "problem", f"Cannot write to {nearest}: {error.strerror}. {fix}, or {otherwise}.")
    free = shutil.disk_usage(nearest).free
    text = f"{folder}, {free / 2**30:.1f} GiB free"
    if free < LOW_SPACE:
        return Finding(subject, "problem", f"{text}. Free some space, or {otherwise}.")
    return Finding(subject, "ok", text)


def _data(data: Path | None) -> Iterator[Finding]:
    root = data or cache_folder() / "downloads"
    if data and not data.is_dir():
        yield Finding("data", "problem", f"{data} is not a folder. Correct --data or GNNBENCH_DATA, or leave it out.")
        return
    ready, absent, faults = [], [], {}
    for name, remotes in _shipped_files().items():
        try:
            for remote in remotes:
                fetch(remote, root)
            ready.append(name)
        except MissingDataError as error:
            if data and any((data / remote.folder / file).exists() for file in remote.files):
                faults[remote.folder] = str(error)
            else:
                absent.append(name)
    yield Finding("data", "ok", f"Ready: {', '.join(ready)}.")
    if absent:
        fate = "Leave out --data and GNNBENCH_DATA to download them" if data else "They are downloaded when first used"
        yield Finding("data", "note", f"Not in {root}: {', '.join(absent)}. {fate}.")
    for fault in faults.values():
        yield Finding("data", "problem", fault)


def _shipped_files() -> dict[str, list[Remote]]:
    needs = {}
    for name, file in catalog.shipped().items():
        if catalog.is_suite(catalog.read_yaml(file)):
            continue
        benchmark = catalog.load_benchmark(name)
        assert not isinstance(benchmark.data, UserSource)
        remotes = source_files(benchmark.data), split_files(benchmark.data, benchmark.protocol)
        needs[name] = [remote for remote in remotes if remote]
    return needs
