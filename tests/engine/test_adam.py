import pytest
import torch
import toys

from gnnbench.engine.adam import Adam
from gnnbench.engine.pack import Pack
from gnnbench.models.registry import MODELS


class Skipping(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.always, self.sometimes = torch.nn.Linear(2, 2).double(), torch.nn.Linear(2, 2).double()

    def forward(self, x, step):
        return self.sometimes(self.always(x)) if step in (2, 3, 6) else self.always(x)


@pytest.mark.parametrize("runs", [1, 2])
def test_a_parameter_that_a_step_does_not_use_stands_still_as_in_torch(runs):
    plain, twin, x = Skipping(), Skipping(), torch.randn(5, 2).double()
    twin.load_state_dict(plain.state_dict())
    pack = Pack.stack([twin] * runs, toys.CPU, torch.float64)
    ours = Adam(pack, MODELS["mlp"], [toys.settings("mlp", "node", lr=0.1, weight_decay=0.1)] * runs, 1)
    theirs = torch.optim.Adam(plain.parameters(), 0.1, weight_decay=0.1)
    for step in range(8):
        ours.step(pack.weights, pack.gradients(pack({"x": x[None], "step": step})[0].square()), pack.unused)
        theirs.zero_grad()
        plain(x, step).square().sum().backward()
        theirs.step()
    torch.testing.assert_close(pack.weights[-1], torch.nn.utils.parameters_to_vector(plain.parameters()))
