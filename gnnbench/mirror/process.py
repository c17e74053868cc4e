"""Starts the follower process beside a training command, and waits for it at the end."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gnnbench.messages import say
from gnnbench.mirror.address import resolve


@contextmanager
def mirroring(folder: Path, tracking_uri: str | None, log_trials: bool) -> Iterator[None]:
    """Mirror results as they finish inside the block, and the rest, with the reports, at its end.

    A malformed address is refused on entry. A failure of MLflow never raises, but prints one line on standard error.
    """
    address = resolve(folder, tracking_uri)
    # The address travels in the environment, because other users can read a command line.
    request = json.dumps([str(folder.absolute()), tracking_uri, log_trials])
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "gnnbench.mirror.follower"],
        env=os.environ | {"GNNBENCH_MIRROR": request, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
    ) as follower:
        try:
            yield
            failure = _finish(follower)
        finally:
            follower.kill()
            follower.wait()  # After Ctrl-C, Popen does not wait for its process.
    if failure:
        command = ["gnnbench", "sync", str(folder)]
        command += ["--tracking-uri", address.name] * bool(tracking_uri) + ["--log-trials"] * log_trials
        login = ", with your credentials" * bool(address.credentials)
        say(f"{failure} The results are safe. To catch up{login}: {shlex.join(command)}")


def _finish(follower: subprocess.Popen[bytes]) -> str:
    """Tell the follower to catch up, wait for it, and return why it failed, or "" if it did not."""
    assert follower.stdin and follower.stdout
    with suppress(BrokenPipeError):
        follower.stdin.write(b"\n")  # The pipe stays open, because closing it would end the follower at once.
    message = follower.stdout.read().decode().strip()
    return (message or "The MLflow mirror stopped early.") if follower.wait() else ""
