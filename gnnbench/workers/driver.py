"""Asks the NVIDIA driver why torch finds no GPU."""

import os
import subprocess

import torch

# The oldest NVIDIA driver for each major version of CUDA.
DRIVER_FOR_CUDA = {"12": 525, "13": 580}
OLDER_BUILD = "torch's CUDA 12.6 build (for the image: --build-arg VARIANT=cu126)"


def missing_gpu_cause() -> str:
    """Return the likeliest reason why torch finds no GPU, and the fix."""
    driver, cuda = driver_version(), torch.version.cuda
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


def driver_version() -> str | None:
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, check=True, text=True, timeout=20).stdout.split()[0]
    except (OSError, subprocess.SubprocessError, IndexError):
        return None
