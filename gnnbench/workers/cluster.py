"""Workers on a Dask cluster. They share no file with the coordinator."""

import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from uuid import uuid4

from gnnbench.errors import InputError
from gnnbench.messages import say
from gnnbench.spec.settings import Execution
from gnnbench.workers.calls import ClusterLostError, WatchedExecutor, WorkerDiedError, dump_call

try:
    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError

    from gnnbench.workers import dask_worker
except ImportError:
    raise InputError("--cluster needs Dask. In your clone of gnnbench, run: pip install '.[cluster]'") from None

CONNECT_SECONDS = 10
FIRST_WORKER_SECONDS = 30
RECOUNT_SECONDS = 1
DELIVERY_ATTEMPTS = 3


class ClusterWorkers(WatchedExecutor):
    def __init__(self, client: Client) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._deliveries: dict[str, str] = {}  # the name of the plugin that holds each problem
        self._count, self._counted = 1, -float(RECOUNT_SECONDS)
        self._flying: dict[Future[Any], tuple[str, Future[bytes]]] = {}  # each call's ticket, and Dask's future of it

    def count(self) -> int:
        """Count the workers, but at least one, so that jobs wait for the next if none is left."""
        if time.monotonic() - self._counted >= RECOUNT_SECONDS:
            with self._connected():
                count = len(self._client.nthreads())
            if self._count and not count:
                say("The cluster has no workers left. Waiting for one to join.")
            self._count, self._counted = count, time.monotonic()
        return max(self._count, 1)

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Future[Any]:  # type: ignore[override]
        call, problems = dump_call(function, args)
        answer: Future[Any] = Future()
        ticket = uuid4().hex
        with self._connected():
            deliveries = {key: self._deliveries.get(key) or self._deliver(problem) for key, problem in problems.items()}
            sent = self._executor.submit(dask_worker.gnnbench_job, dask_worker.release(), ticket, deliveries, call)
        self._flying[answer] = ticket, sent
        answer.add_done_callback(self._flying.pop)
        sent.add_done_callback(partial(_relay, answer))
        return answer

    def silences(self) -> dict[Future[Any], float]:
        silent = {ticket: seconds for jobs in self._reports().values() for ticket, seconds in jobs.items()}
        return {answer: silent[ticket] for answer, (ticket, _) in self._flying.copy().items() if ticket in silent}

    def abandon(self, call: Future[Any]) -> None:
        if flying := self._flying.get(call):
            ticket, sent = flying
            busy = [address for address, jobs in self._reports().items() if ticket in jobs]
            with self._connected():
                sent.cancel()
                self._client.run(dask_worker.abandon, ticket, workers=busy, on_error="ignore")

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Leave nothing of ours on the cluster, except the jobs that workers are in the middle of."""
        with suppress(ClusterLostError), self._connected():
            self._executor.shutdown(wait=False)
            while self._deliveries:
                with suppress(KeyError):  # A worker that was just joining may not have it.
                    self._client.unregister_worker_plugin(self._deliveries.popitem()[1])

    def _reports(self) -> dict[str, dict[str, float]]:
        """Map each worker's address to the ticket of its latest job, with that job's silence."""
        with self._connected():
            workers = self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"]
        return {address: worker["metrics"].get(dask_worker.METRIC, {}) for address, worker in workers.items()}

    def _deliver(self, problem: Any) -> str:
        delivery = dask_worker.Delivery(problem)
        self._deliveries[problem.key] = delivery.name
        for _ in range(DELIVERY_ATTEMPTS - 1):
            with suppress(OSError):  # A worker died in the meantime.
                self._client.register_plugin(delivery)
                return delivery.name
        self._client.register_plugin(delivery)
        return delivery.name

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if self._client.status != "running":
            raise ClusterLostError
        try:
            yield
        except (OSError, CancelledError) as error:
            raise ClusterLostError from error


def _relay(answer: Future[Any], sent: Future[bytes]) -> None:
    try:
        answer.set_result(pickle.loads(sent.result()))
    except KilledWorker as error:  # Dask has tried other workers by then.
        answer.set_exception(WorkerDiedError(f"last at {error.last_worker.address}"))
    except (CancelledError, CommClosedError):
        answer.set_exception(ClusterLostError())
    except BaseException as error:
        answer.set_exception(error)


@contextmanager
def cluster_workers(execution: Execution) -> Iterator[ClusterWorkers]:
    """`execution.cluster` is a scheduler's address, a cluster object, or a client, which is left open."""
    if execution.workers is not None or execution.device not in ("auto", "cpu", "cuda"):
        raise InputError("A cluster brings its own workers and GPUs. Drop --workers; --device is auto, cpu or cuda.")
    with ExitStack() as stack:
        given = execution.cluster
        client = given if isinstance(given, Client) else stack.enter_context(_connect(given))
        _check(client)
        yield stack.enter_context(ClusterWorkers(client))


def _connect(address: Any) -> Client:
    if not address:  # Dask would start a cluster of its own for an empty address.
        raise InputError("--cluster needs a scheduler's address, such as tcp://head:8786.")
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {str(error).rstrip('.')}. "
            "Check the address and any TLS settings, and that `dask scheduler` is running."
        ) from None


def _check(client: Client) -> None:
    if client.status != "running":
        raise InputError(f"The Dask client is {client.status}. Give a running one.")
    address = client.scheduler.address
    if not client.nthreads():
        say(f"Waiting up to {FIRST_WORKER_SECONDS} s for a worker to join {address}.")
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError:
        raise InputError(f"The cluster has no workers. Start one with: dask worker {address} --nthreads 1") from None
    answers = client.run(dask_worker.check, dask_worker.release(), on_error="return")
    for worker, answer in answers.items():
        if isinstance(answer, InputError):
            raise answer
        if isinstance(answer, ImportError | AttributeError):
            raise InputError(f"The worker {worker} lacks this gnnbench ({answer}). Install it there, and restart it.")
    processes = [answer for answer in answers.values() if isinstance(answer, str)]
    if len(set(processes)) < len(processes):
        raise InputError(f"Several workers share one process. {dask_worker.ONE_THREAD}")
