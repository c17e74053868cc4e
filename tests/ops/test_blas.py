"""NumPy's matrix products stand in for torch's."""

import pytest
import torch
from torch.testing import assert_close

from gnnbench.ops import blas

LAYOUTS = {
    "plain": lambda rows, columns: torch.randn(rows, columns),
    "transposed": lambda rows, columns: torch.randn(columns, rows).T,
    "sliced": lambda rows, columns: torch.randn(rows, 2 * columns)[:, ::2],
    "expanded": lambda rows, columns: torch.randn(1, columns).expand(rows, -1),
}


@pytest.mark.parametrize("rows", [0, 3, 300])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_they_match_products_in_float64(layout, rows):
    left, right, bias = LAYOUTS[layout](rows, 40), LAYOUTS[layout](40, 30), torch.randn(30)
    exact = (left.double() @ right.double()).float()
    assert_close(blas._mm(left, right), exact, atol=1e-4, rtol=0)
    assert_close(blas._addmm(bias, left, right), exact + bias, atol=1e-4, rtol=0)
    assert_close(blas._addmm(bias, left, right, beta=2, alpha=3), 3 * exact + 2 * bias, atol=1e-3, rtol=0)


@pytest.mark.filterwarnings("error")
def test_an_overflow_gives_infinity_and_no_warning():
    assert blas._mm(torch.full((300, 40), 1e30), torch.full((40, 30), 1e30)).isinf().all()


@pytest.mark.parametrize(("right", "message"), [(torch.ones(41, 30), "shapes"), (torch.ones(40, 30).double(), "dtype")])
def test_a_users_mistake_gets_torchs_own_error(right, message):
    with pytest.raises(RuntimeError, match=message):
        blas._mm(torch.ones(300, 40), right)
