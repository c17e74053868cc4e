"""The rules by which jobs share a GPU, with mock workers and no clock."""

from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
import toys

from gnnbench.engine import jobs
from gnnbench.engine.devices import Machine, machine
from gnnbench.engine.plans import Finished
from gnnbench.models.registry import MODELS
from gnnbench.scheduling import queue
from gnnbench.scheduling.packing import MEMORY_SHARE, Packer
from gnnbench.scheduling.sharing import CONTEXT_BYTES
from gnnbench.spec.settings import Execution
from gnnbench.workers import pool
from gnnbench.workers.calls import GpuError, WorkerDiedError
from gnnbench.workers.crowding import CrowdedOutError, among_others

GIB = 2**30
HANG = object()


class UsersModel(type(MODELS["gcn"])):
    is_user_code = True


BUILT_IN = toys.plan("gcn", "node", [{}])
USERS = replace(BUILT_IN, model=UsersModel("mine", ("node",)))
CONTROL = replace(BUILT_IN, model=MODELS["labelprop"])


@dataclass(eq=False)
class Call:
    worker: "MockWorker"
    function: object
    plans: list
    guarded: bool  # whether it was made through `among_others`
    future: Future
    jobs: int = 0  # the most jobs that its GPU had at once during it
    processes: int = 0  # the most processes


class MockWorker:
    def __init__(self, host, gpu, is_running):
        self.host, self.gpu, self.is_running, self.ends = host, gpu, is_running, 0

    def submit(self, *call):
        future, self.is_running = Future(), True
        function, plans, *_ = call[1:] if call[0] is among_others else call
        if function is machine:
            self.host.greetings.append(future)
        else:
            assert all(other.worker is not self for other in self.host.flying())
            plans = plans if isinstance(plans, list) else [plans]
            self.host.calls.append(Call(self, function, plans, call[0] is among_others, future))
        for each in self.host.flying():
            each.jobs = max(each.jobs, sum(other.worker.gpu == each.worker.gpu for other in self.host.flying()))
            each.processes = max(each.processes, sum(worker.is_running for worker in self.host.gpus[each.worker.gpu]))
        return future

    def end(self):
        self.is_running, self.ends = False, self.ends + 1


class Host:
    """Each time the queue waits, the workers that are starting answer, and then the oldest job does."""

    def __init__(self, monkeypatch):
        self.calls, self.greetings, self.hanging = [], [], set()
        self.fault, self.refusal = lambda call: None, None
        self.memory = GIB  # This is the estimate for each pack.
        monkeypatch.setattr(queue, "LOOK_SECONDS", 0)
        monkeypatch.setattr(queue, "wait", self.wait)
        monkeypatch.setattr(Packer, "memory", lambda packer, plan: self.memory)

    def flying(self):
        return [call for call in self.calls if not call.future.done()]

    def wait(self, futures, *how):
        for greeting in (greeting for greeting in self.greetings if not greeting.done()):
            greeting.set_exception(self.refusal) if self.refusal else greeting.set_result(None)
        for call in [call for call in self.flying() if call.future not in self.hanging][:1]:
            if (fault := self.fault(call)) is HANG:
                self.hanging.add(call.future)
            elif fault:
                call.future.set_exception(fault)
            else:
                call.future.set_result("done")
        return wait(futures, 0)

    def run(self, *batches, gpus=1, each=4, **settings):
        """Queue each batch of plans under its own rank, and return the answer for each pack."""
        self.gpus = [[MockWorker(self, gpu, is_running=not i) for i in range(each)] for gpu in range(gpus)]
        executor = SimpleNamespace(
            silences=lambda: {call.future: 100 for call in self.flying() if call.future in self.hanging},
            abandon=Future.cancel,
        )
        workers = pool.Workers(executor, lambda: gpus, "cuda", gpus=self.gpus, **settings)
        vars(workers)["machine"] = Machine(True, 80 * GIB, {})
        line = queue.JobQueue(workers)
        for rank, (plans, *purpose) in enumerate(batches):
            line.add(rank, plans, rank, *purpose)
        return [answer for job, answer in line.answers() for _ in job]


@pytest.fixture
def host(monkeypatch):
    return Host(monkeypatch)


@pytest.mark.parametrize(("plan", "purpose"), [(USERS, "train"), (USERS, "regroup"), (CONTROL, "train")])
def test_users_code_and_controls_use_every_worker_of_every_gpu(host, plan, purpose):
    assert host.run(([plan] * 30, purpose), gpus=2) == ["done"] * 30
    assert len({call.worker for call in host.calls}) == 8
    assert max(call.jobs for call in host.calls) == 4 and all(call.guarded for call in host.calls)


def test_built_in_networks_start_no_further_process(host):
    assert host.run(([BUILT_IN] * 100,), ([USERS], "time"), gpus=2) == ["done"] * 101
    assert {(call.jobs, call.processes, call.guarded) for call in host.calls} == {(1, 1, False)}
    assert {call.worker.gpu for call in host.calls} == {0, 1} and len(host.calls[0].plans) == queue.SIDE_BY_SIDE


def test_no_more_workers_start_than_jobs_wait(host):
    host.run(([USERS] * 3,), each=10)
    assert len(host.greetings) == 1  # One job is done by then, and the first worker takes the next.


def test_built_in_packs_and_timings_have_their_gpu_to_themselves(host):
    host.run(([USERS] * 12,), ([BUILT_IN] * 2,), ([USERS] * 12,), ([USERS], "time"), ([CONTROL] * 12,))
    alone = [call for call in host.calls if call.function is jobs.try_timing or call.plans[0] is BUILT_IN]
    assert [(call.jobs, call.processes, call.guarded) for call in alone] == [(1, 4, True)] * 2
    assert host.calls[-1].jobs == 4


@pytest.mark.parametrize(("memory", "at_once"), [(2 * GIB, 10), (7.5 * GIB, 3), (15.5 * GIB, 1), (100 * GIB, 1)])
def test_jobs_and_their_contexts_stay_within_the_planned_memory(host, memory, at_once):
    host.memory = memory
    assert at_once == max(1, min(10, MEMORY_SHARE * 80 * GIB // (memory + CONTEXT_BYTES)))
    assert host.run(([USERS] * 40,), each=10) == ["done"] * 40
    assert max(call.jobs for call in host.calls) == max(call.processes for call in host.calls) == at_once


def test_controls_stay_within_the_hosts_memory_and_need_none_of_the_gpus(host):
    host.memory = 50 * GIB
    host.run(([CONTROL] * 20,), each=10, host_memory=160 * GIB)
    assert max(call.jobs for call in host.calls) == 3


def test_a_job_that_is_crowded_out_starts_again_alone_and_its_model_shares_less(host, capsys):
    host.fault = lambda call: call.plans[0] is USERS and call.jobs > 2 and CrowdedOutError()
    other = replace(USERS, problem=toys.toy("node", "mae")[0])
    assert host.run(([USERS] * 60,), ([other] * 30,), each=10) == ["done"] * 90
    lost = [call for call in host.calls if call.future.exception()]
    again = [call for call in host.calls if not call.guarded]
    assert 0 < len(lost) == len(again) < 20 and {(call.jobs, call.processes) for call in again} == {(1, 1)}
    assert all(call.worker.ends for call in lost)
    assert [call.jobs for call in host.calls if call.plans[0] is USERS][-12:-2] == [2] * 10
    assert host.calls[-1].jobs == 10
    assert capsys.readouterr().err.count("ran out of memory on a shared GPU") == 1


def test_a_built_in_job_that_lacks_the_memory_of_idle_workers_starts_again_without_them(host):
    host.fault = lambda call: call.plans[0] is BUILT_IN and call.processes > 1 and CrowdedOutError()
    assert host.run(([USERS] * 12,), ([BUILT_IN],)) == ["done"] * 13
    assert [call.processes for call in host.calls[12:]] == [4, 1]


@pytest.mark.parametrize(("plan", "eager"), [(USERS, True), (BUILT_IN, False)])
def test_only_a_users_job_does_without_cuda_graphs_after_a_death(host, plan, eager):
    host.fault = lambda call: WorkerDiedError("exit code 1")
    ((((finished,),), _),) = host.run(([plan],))
    assert finished.path == "failed" and [call.plans[0].eager for call in host.calls] == [False, eager, eager]


def test_a_job_that_reaches_the_timeout_only_beside_others_does_not_fail(host):
    host.fault = lambda call: call.jobs > 1 and HANG
    assert host.run(([USERS] * 12,), timeout=5) == ["done"] * 12
    assert host.hanging


def test_a_vetting_that_hangs_alone_too_is_answered_with_the_reason(host):
    host.fault = lambda call: HANG
    answers = host.run(([USERS] * 12, "regroup"), timeout=5)
    assert len(answers) == 12 and all("no progress for 5 s" in answer for answer in answers)
    assert [call.guarded for call in host.calls].count(False) == 1


def test_a_gpu_that_allows_one_process_trains_with_one(host):
    host.refusal = GpuError("busy or unavailable", 0)
    assert host.run(([USERS] * 12,)) == ["done"] * 12
    assert len(host.greetings) == 3 and len({call.worker for call in host.calls}) == 1


def test_an_error_that_is_not_the_other_workers_fault_stops_the_command(host):
    host.fault = lambda call: GpuError("no device", 0)
    with pytest.raises(GpuError):
        host.run(([USERS] * 3,))


@pytest.mark.parametrize(
    "answer",
    [
        ([[jobs.failure(USERS, jobs.OUT_OF_MEMORY)]], {}),
        ([[Finished({}, "packed", "split for lack of memory")]], {}),
        ([[0], [1]], "in a pack it raises RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED"),
        "it raises AcceleratorError: CUDA error: out of memory",
    ],
)
def test_an_answer_that_was_shaped_by_lack_of_memory_is_thrown_away(answer):
    with pytest.raises(CrowdedOutError):
        among_others(lambda: answer)


def test_other_failures_are_kept():
    answer = [[jobs.failure(USERS, "RuntimeError: no such memory_format")]], {}
    assert among_others(lambda: answer) is answer


@pytest.mark.parametrize(
    ("gpus", "cores", "gibibytes", "workers", "expected"),
    [
        (2, 64, 512, None, [10, 10]),
        (2, 7, 512, None, [4, 3]),
        (1, 64, 32, None, [6]),
        (4, 2, 8, None, [1, 1, 1, 1]),
        (2, 2, 8, 25, [13, 12]),
        (2, 64, 512, 1, [1]),
    ],
)
def test_the_number_of_workers_of_each_gpu(gpus, cores, gibibytes, workers, expected, monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text(f"{gibibytes * GIB}\n")
    monkeypatch.setattr(pool, "CONTAINER_MEMORY", tmp_path / "memory.max")
    monkeypatch.setattr(pool.psutil, "virtual_memory", lambda: Mock(total=1024 * GIB))
    monkeypatch.setattr(pool.joblib, "cpu_count", lambda only_physical_cores: cores)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    with pool.workers_for(Execution(workers=workers)) as found:
        assert list(map(len, found.gpus)) == expected and found.count() == len(expected)
        assert not any(worker.is_running for group in found.gpus for worker in group)
