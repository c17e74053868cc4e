"""The follower is the process that `mirroring` starts. It copies results to MLflow while its parent trains.

The parent writes a byte to the follower's input when training is over, and the follower then catches up and ends.
If the input closes instead, the parent has died, and the follower ends at once.
"""

import json
import os
import threading
from contextlib import suppress
from pathlib import Path

from gnnbench.errors import InputError
from gnnbench.mirror.address import DeletedExperimentError, MirrorError, resolve

POLL_SECONDS = 3
RETRY_SECONDS = 120


def take_standard_input() -> int:
    """Return a duplicate of the parent's pipe, and point descriptor 0 at the null device.

    On Windows, importing NumPy hangs while another thread waits in a read of standard input
    (https://github.com/numpy/numpy/issues/24290), so this must come before any heavy import.
    """
    pipe = os.dup(0)
    with Path(os.devnull).open("rb") as null:
        os.dup2(null.fileno(), 0)
    return pipe


def listen(pipe: int, finished: threading.Event) -> None:
    while os.read(pipe, 1):
        finished.set()
    os._exit(1)


def follow(folder: Path, tracking_uri: str | None, log_trials: bool, finished: threading.Event) -> None:
    # These imports are slow, so they come after the priority is lowered and the parent is being watched.
    from gnnbench.mirror.sync import Mirror

    mirror = Mirror(folder, resolve(folder, tracking_uri), log_trials)
    pause = POLL_SECONDS
    while not finished.wait(pause):
        pause = POLL_SECONDS
        try:
            mirror.add_new_results()
        except (DeletedExperimentError, InputError):  # The other benchmarks were sent, or there is no ledger yet.
            pass
        except MirrorError:
            if finished.is_set():  # Training is over, and the user should not wait for a silent server twice.
                raise
            pause = RETRY_SECONDS
    mirror.catch_up()


def main() -> None:
    finished = threading.Event()
    threading.Thread(target=listen, args=[take_standard_input(), finished], daemon=True).start()
    with suppress(AttributeError):  # Windows has no os.nice.
        os.nice(10)
    folder, tracking_uri, log_trials = json.loads(os.environ["GNNBENCH_MIRROR"])
    try:
        follow(Path(folder), tracking_uri, log_trials, finished)
    except MirrorError as error:
        os.write(1, str(error).encode())
        os._exit(1)
    os._exit(0)  # A normal exit would wait for MLflow's teardown.


if __name__ == "__main__":
    main()
