import pytest
import torch
import toys

from gnnbench.engine.adam import Adam
from gnnbench.engine.pack import Pack
from gnnbench.engine.schedules import Plateau
from gnnbench.models.registry import MODELS


class Skipping(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.always, self.sometimes = torch.nn.Linear(2, 2).double(), torch.nn.Linear(2, 2).double()

    def forward(self, x, step):
        return self.sometimes(self.always(x)) if step in (2, 3, 6) else self.always(x)


@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.AdamW])
@pytest.mark.parametrize("runs", [1, 2])
def test_a_parameter_that_a_step_does_not_use_stands_still_as_in_torch(runs, optimizer):
    plain, twin, x = Skipping(), Skipping(), torch.randn(5, 2).double()
    twin.load_state_dict(plain.state_dict())
    pack = Pack.stack([twin] * runs, toys.CPU, torch.float64)
    params = toys.settings("mlp", "node", lr=0.1, weight_decay=0.1, optimizer=optimizer.__name__.lower())
    ours = Adam(pack, MODELS["mlp"], [params] * runs, 1)
    theirs = optimizer(plain.parameters(), 0.1, weight_decay=0.1)
    for step in range(8):
        ours.step(pack.weights, pack.gradients(pack({"x": x[None], "step": step})[0].square()), pack.unused)
        theirs.zero_grad()
        plain(x, step).square().sum().backward()
        theirs.step()
    torch.testing.assert_close(pack.weights[-1], torch.nn.utils.parameters_to_vector(plain.parameters()))


@pytest.mark.parametrize("patience", [0, 2])
def test_a_plateau_ignores_tiny_gains_and_tiny_cuts_as_in_torch(patience):
    ours = Plateau.of([{"schedule": "plateau", "lr": 0.01, "lr_decay": 0.1, "lr_patience": patience}], toys.CPU)
    optimizer = torch.optim.SGD([torch.zeros(1)], 0.01)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.1, patience=patience)
    for loss in [1, 0.99995, 0.99992, 0.9998, 2, 0.5, 0.6, 0.6, 0.4, *[0.4] * 30]:
        ours.add_epoch(torch.tensor([loss], dtype=torch.float64))
        theirs.step(loss)
        assert 0.01 * ours.scale.item() == pytest.approx(optimizer.param_groups[0]["lr"], rel=1e-12, abs=0)
