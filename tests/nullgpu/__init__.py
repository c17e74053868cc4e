"""A stand-in for the CUDA driver, on which a CUDA 13 build of torch runs without a GPU. See driver.cpp."""

import os
import subprocess
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

COUNTERS = ("violations", "kernels", "synchronisations", "captures", "replays", "triton_variants", "devices", "fuse")
NVIDIA_SMI = '#!/bin/sh\ncase "$1" in *memory*) echo 0 ;; *) echo 580.0 ;; esac\n'


def environment(folder, gpus):
    """Build the stand-in in `folder`, and return the variables under which a process sees so many null GPUs."""
    headers = [
        distribution("nvidia-cuda-runtime").locate_file("nvidia/cu13/include"),
        distribution("triton").locate_file("triton/backends/nvidia/include"),  # for the headers that the first lacks
    ]
    library, source = folder / "libcuda.so.1", Path(__file__).with_name("driver.cpp")
    options = ["-std=c++17", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", *(f"-I{path}" for path in headers)]
    subprocess.run(["g++", *options, source, "-o", library], check=True)
    (folder / "counters").write_bytes(bytes(8 * len(COUNTERS)))
    (folder / "nvidia-smi").write_text(NVIDIA_SMI)
    (folder / "nvidia-smi").chmod(0o755)
    return {
        "LD_PRELOAD": str(library),
        "TRITON_LIBCUDA_PATH": str(folder),
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "NULL_GPUS": str(gpus),
        "NULL_GPU_COUNTERS": str(folder / "counters"),
    }


def is_active():
    return "NULL_GPU_COUNTERS" in os.environ


def counters():
    """A live, writable record of the counters of this process and of all that it starts."""
    fields = [(name, np.int64) for name in COUNTERS]
    return np.memmap(os.environ["NULL_GPU_COUNTERS"], fields).view(np.recarray)[0]
