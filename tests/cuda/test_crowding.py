"""A call on a GPU that other workers use too."""

import pytest
import torch

from gnnbench.workers.crowding import among_others

pytestmark = pytest.mark.nullgpu


def test_cached_memory_goes_back_before_and_after_a_call():
    def hold_in_a_cycle():
        found, cycle = torch.cuda.memory_reserved(), [torch.empty(2**30, device="cuda")]
        cycle.append(cycle)
        return found

    least = among_others(torch.cuda.memory_reserved)
    hold_in_a_cycle()
    assert torch.cuda.memory_reserved() > least
    assert among_others(hold_in_a_cycle) == least == torch.cuda.memory_reserved()
