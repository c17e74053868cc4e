"""Checks of the machine, each with its fix. They download nothing, and leave only compiled kernels in the cache."""

import os
import shutil
import subprocess
import sysconfig
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

import torch

from gnnbench.data.cache import cache_folder
from gnnbench.data.prepare import needed_files
from gnnbench.data.sources.downloads import fetch
from gnnbench.engine.jobs import run_job
from gnnbench.errors import MissingDataError
from gnnbench.models.registry import MODELS
from gnnbench.planning.samples import Sample
from gnnbench.spec import catalog
from gnnbench.workers.calls import GpuError, WorkerDiedError
from gnnbench.workers.driver import OLDER_BUILD, driver_version, missing_gpu_cause
from gnnbench.workers.local import LocalWorkers

Level = Literal["ok", "note", "problem"]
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


def _accelerators() -> Iterator[Finding]:
    driver = driver_version()
    yield Finding("torch", "ok", f"{torch.__version__}, CUDA {torch.version.cuda or 'not included'}")
    yield Finding("driver", "ok", f"NVIDIA {driver}") if driver else Finding("driver", "note", "none answers")
    with warnings.catch_warnings(action="ignore"):  # torch would give its own account of the same faults.
        if not torch.cuda.is_available():
            expected = driver or os.environ.get("GNNBENCH_EXPECT_CUDA")
            yield Finding("GPU", "problem" if expected else "note", f"None; the CPU trains. {missing_gpu_cause()}")
            return
        count = torch.cuda.device_count()
    with ThreadPoolExecutor(count) as threads:
        yield from threads.map(_gpu, range(count))
    yield _triton()


def _gpu(index: int) -> Finding:
    """Train a tiny pack on this GPU just as `run` would: in a worker, with Triton's kernels and with CUDA graphs."""
    subject, device, model = f"GPU {index}", torch.cuda.get_device_properties(index), MODELS["gin"]
    plan = Sample.of("graph").plan(model, model.defaults("graph"), runs=2, epochs=4)
    try:
        with LocalWorkers([index]) as worker:
            ((pack, *_),), _ = worker.submit(run_job, [plan], "cuda").result()
    except (GpuError, WorkerDiedError) as error:
        too_old = (device.major, device.minor) < (7, 5)  # CUDA 13 starts at Turing.
        fix = f"Use {OLDER_BUILD}." if too_old else "See with `nvidia-smi` whether another process holds it."
        return Finding(subject, "problem", f"{device.name} fails in a worker: {error.args[0]}. {fix}")
    if pack.path == "failed":
        return Finding(subject, "problem", f"{device.name} cannot train: {next(iter(pack.outcomes.values())).reason}")
    if pack.note:
        return Finding(subject, "problem", f"{device.name} trains {pack.path}: {pack.note}.")
    return Finding(subject, "ok", f"{device.name}, {device.total_memory / 2**30:.0f} GiB, trains a captured pack")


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
    for name, path in catalog.shipped().items():
        if catalog.is_suite(catalog.read_yaml(path)):
            continue
        try:
            for raw in needed_files(catalog.load_benchmark(name)):
                fetch(raw, root)
            ready.append(name)
        except MissingDataError as error:
            if data and any((data / raw.folder / file).exists() for file in raw.checksums):
                faults[raw.folder] = str(error)
            else:
                absent.append(name)
    yield Finding("data", "ok", f"Ready: {', '.join(ready)}.")
    if absent:
        fate = "Leave out --data and GNNBENCH_DATA to download them" if data else "They are downloaded when first used"
        yield Finding("data", "note", f"Not in {root}: {', '.join(absent)}. {fate}.")
    for fault in faults.values():
        yield Finding("data", "problem", fault)
