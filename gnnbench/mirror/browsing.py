"""Serves an output folder, keeps its mirror up to date meanwhile, and prints each benchmark's link once it works."""

import subprocess
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from gnnbench.messages import say
from gnnbench.mirror import server
from gnnbench.mirror.address import (
    LEADERBOARD_VIEW,
    TRIALS_VIEW,
    VIEW_TAG,
    DeletedExperimentError,
    MirrorError,
    deletion_notice,
    local,
)
from gnnbench.mirror.follower import RETRY_SECONDS
from gnnbench.mirror.sync import Mirror, ended_results

POLL_SECONDS = 1
# The links wait so long for the mirror, so that the first look is usually at today's ranking.
GRACE_SECONDS = 5


def browse(folder: Path, port: int, log_trials: bool) -> int:
    """Return the server's exit code, if it ever ends."""
    ended = ended_results(folder)
    port = server.free_port(port)
    say("Starting MLflow. Ctrl-C stops it." + " No result has ended yet; links follow as they do." * (not ended))
    mirror, caught_up = Mirror(folder, local(folder), log_trials), threading.Event()
    mirror.prepare()
    with server.serving(folder, port) as process:
        arguments = folder, port, log_trials, process, caught_up
        threading.Thread(target=_announce, args=arguments, daemon=True).start()
        update = mirror.catch_up
        while process.poll() is None:
            pause = POLL_SECONDS
            try:
                update()
            except DeletedExperimentError:  # The other thread names it.
                pass
            except MirrorError as error:
                say(str(error))
                pause = RETRY_SECONDS
            caught_up.set()
            update = mirror.add_new_results
            with suppress(subprocess.TimeoutExpired):
                process.wait(pause)
        return process.returncode


def _announce(
    folder: Path, port: int, log_trials: bool, process: subprocess.Popen[bytes], caught_up: threading.Event
) -> None:
    """This has a thread of its own, since the mirror may wait for that of a `run`, which has a low priority."""
    at_start = {record.benchmark for record in ended_results(folder)}
    if not caught_up.wait(GRACE_SECONDS):
        say(f"Serving http://{server.HOST}:{port}, while the mirror catches up.")
    announced: set[str] = set()
    say_once = cache(say)
    while process.returncode is None:
        expected = at_start if caught_up.is_set() else set()
        for benchmark in dict.fromkeys(record.benchmark for record in ended_results(folder)):
            if benchmark in announced:
                continue
            if not (found := server.experiment(port, benchmark)):
                if benchmark in expected:
                    say_once(f"MLflow has no experiment '{benchmark}'. `gnnbench sync` writes it again.")
                continue
            identity = found["experiment_id"]
            if found["lifecycle_stage"] == "deleted":
                say_once(deletion_notice(benchmark, identity, local(folder)))
            # This view is written last, and release 0.1.0 had none.
            elif any(tag["key"] == VIEW_TAG + TRIALS_VIEW for tag in found.get("tags", [])):
                print(f"{server.link(port, identity, LEADERBOARD_VIEW)}  {benchmark}", flush=True)
                if log_trials:
                    print(f"{server.link(port, identity, TRIALS_VIEW)}  {benchmark}: trials", flush=True)
                announced.add(benchmark)
        time.sleep(POLL_SECONDS)
