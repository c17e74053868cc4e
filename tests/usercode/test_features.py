"""Sparse features act as the dense matrix, whatever is done to them."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from gnnbench.ops.features import SparseFeatures
from gnnbench.ops.pattern import Index, Pattern

DENSE = torch.tensor([[0, 2.0, 0], [0, 0, 0], [3, 0, 4], [0, 5, 0]])
WEIGHT = torch.arange(6.0).view(2, 3)


def features():
    rows, columns = DENSE.nonzero().T
    return SparseFeatures.of(Pattern(Index(rows[None], 4, True), Index(columns[None], 3)), DENSE[rows, columns])


def edited_through_an_alias(x):
    F.dropout(x, 0.5, False).T[0] = 9
    return F.linear(x, WEIGHT)


def edited_after_a_copy(x):
    kept = x.clone()
    x += 1
    return kept + x


STAY_SPARSE = [
    lambda x: F.linear(x, WEIGHT, torch.ones(2)),
    lambda x: x @ WEIGHT.T,
    lambda x: torch.mm(x.float().contiguous().clone(), WEIGHT.T),
    lambda x: F.linear(F.dropout(x, 0.5, False), WEIGHT),
    lambda x: torch.tensor([*x.shape, x.size(0), len(x), x.dim()]),
]
OTHERS = [
    *(lambda x: x.T, lambda x: x.data, lambda x: x.detach(), lambda x: x[2], lambda x: x.double()),
    *(lambda x: torch.cat([x, x]), lambda x: x.to_sparse().to_dense(), lambda x: x @ WEIGHT[0], lambda x: x > 0),
    *(lambda x: torch.tensor(np.asarray(x)), lambda x: torch.as_tensor(x) + 0, lambda x: copy.deepcopy(x) + 0),
    *(lambda x: torch.tensor(x.t_().shape + x.shape), lambda x: F.linear(WEIGHT, x), lambda x: torch.Tensor(x) + 0),
    *(edited_through_an_alias, edited_after_a_copy),
]


@pytest.mark.parametrize("use", STAY_SPARSE + OTHERS)
def test_any_use_gives_what_the_dense_matrix_gives(use):
    x = features()
    assert_close(use(x), use(DENSE.clone()))
    assert x.dense is None or use not in STAY_SPARSE


def test_every_view_shows_the_same_dropout():
    dropped = F.dropout(features(), 0.5)
    product = F.linear(dropped, WEIGHT)
    assert_close(dropped.data @ WEIGHT.T, product)
    assert_close(WEIGHT @ dropped.T, product.T)
    assert set((dropped / DENSE)[DENSE != 0].tolist()) <= {0, 2}
