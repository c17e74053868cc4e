"""Triton's kernels against their torch forms: interpreted on a CPU, compiled for an H100, and run on a GPU if any."""

import importlib
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
import toys
from torch.testing import assert_close

from gnnbench.engine.adam import Adam
from gnnbench.engine.pack import Pack
from gnnbench.models.registry import MODELS
from gnnbench.ops import backend, dropout, sparse
from gnnbench.ops.graph import Graph
from gnnbench.ops.norm import batch_norm
from gnnbench.ops.pattern import Index, Pattern
from gnnbench.ops.pooling import pool

triton = pytest.importorskip("triton", reason="Triton exists for Linux only")
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def pattern(blocks, device):
    """Nine rows, of which the first and last are empty, and seven columns."""
    generator = torch.Generator().manual_seed(blocks)
    rows = torch.randint(1, 8, (blocks, 20), generator=generator).sort().values
    columns = torch.randint(7, (blocks, 20), generator=generator)
    return Pattern(Index(rows.to(device), 9, ascending=True), Index(columns.to(device), 7))


def hubs(blocks, device):
    """One row has most of the 700 entries, and ends where a chunk does. One column is nearly as long."""
    rows = torch.tensor([0, 2, 3]).repeat_interleave(torch.tensor([5, 635, 60])).expand(blocks, -1)
    columns = torch.randint(-99, 40, (blocks, 700), generator=torch.Generator().manual_seed(blocks)).clamp(min=0)
    longest = 700 * bool(backend.kernels_for(torch.ones(1, device=device)))  # The reference takes no chunks.
    return Pattern(Index(rows.to(device), 20, True, longest), Index(columns.to(device), 40, False, longest))


def pooled(how):
    def operation(blocks, device, x):
        """Graphs of 3, 0 and 40 nodes, or fewer in the other runs, and then padding. Many maxima are tied."""
        ends = torch.tensor([[3, 3, 43], [1, 2, 3], [0, 20, 50]], device=device)[:blocks]
        members = torch.searchsorted(ends, torch.arange(50, device=device).repeat(blocks, 1), right=True)
        return pool(Index(members, 4, ascending=True), how, x.clamp(max=1))

    return operation, [(3, 50, 70)]


def dropped(blocks, device, x):
    """A GPU has other random draws than a CPU, so both are given the same."""
    draws = torch.randint(-(2**63), 2**63 - 1, (3 * 1500 // 4,), generator=torch.Generator().manual_seed(0))
    with patch.object(torch.Tensor, "random_", lambda *_: draws.to(device)):
        return dropout._drop(x[:blocks], torch.tensor([0.1, 0.5, 0.9], device=device))


def adam_steps(blocks, device, grads):
    """With 3 blocks, the layers differ in their decay. The first run is plain, and the others have options."""
    pack = Pack.stack([torch.nn.Sequential(torch.nn.Linear(40, 30))] * 3, torch.device(device), torch.float32)
    model = SimpleNamespace(decay=lambda name, params: params["lr"] * (blocks == 1 or "bias" in name))
    model.training_options = MODELS["gcn"].training_options
    runs = [{"lr": 0.1}, {"lr": 0.2, "optimizer": "adamw"}, {"lr": 0.3, "clip": 5.0, "warmup": 2}]
    adam = Adam(pack, model, [{"schedule": "constant"} | run for run in runs], 1)
    for step in grads.detach().clone():
        adam.step(pack.weights, step, [])
    return torch.stack([pack.weights, adam.mean, 100 * adam.square]) + 0 * grads


def norm(blocks, device, x, weight, bias):
    real = (torch.arange(150, device=device) < torch.tensor([[140], [1], [150]], device=device)[:blocks]).float()
    mean, var = torch.zeros_like(weight), torch.ones_like(weight)
    graph = Graph(pattern(1, device), torch.float32, real=real[..., None])
    out = batch_norm(graph.real, True, 0.1, 1e-5, x, weight, bias, mean, var) * graph.real
    return torch.cat([out, mean[:, None], var[:, None]], 1)


OPERATIONS = {
    "plain product": (lambda b, d, x: sparse.product(pattern(b, d), None, x), [(3, 7, 1, 5)]),
    "shared weights": (lambda b, d, w, x: sparse.product(pattern(b, d), w, x), [(1, 20, 1), (3, 7, 1, 100)]),
    "own weights": (lambda b, d, w, x: sparse.product(pattern(b, d), w, x), [(3, 20, 2), (3, 7, 2, 3)]),
    "shared x": (lambda b, d, w, x: sparse.product(pattern(b, d), w, x), [(3, 20, 1), (1, 7, 2, 3)]),
    "take": (lambda b, d, x: sparse.take(pattern(b, d).columns, x), [(3, 7, 2, 3)]),
    "pair dots": (lambda b, d, x: sparse.pair_dots(pattern(b, d).columns, x), [(3, 7, 70)]),
    "maximum": (lambda b, d, x: sparse.maximum(pattern(b, d).rows, x), [(3, 20, 4)]),
    "softmax": (lambda b, d, x: sparse.softmax(pattern(b, d).rows, 50 * x), [(3, 20, 2)]),
    "batch norm": (norm, [(3, 150, 20), (3, 20), (3, 20)]),
    "wide heads": (lambda b, d, w, x: sparse.product(pattern(b, d), w, x), [(3, 20, 1), (3, 7, 1, 70)]),
    "long product": (lambda b, d, w, x: sparse.product(hubs(b, d), w, x), [(3, 700, 2), (3, 40, 2, 3)]),
    "long softmax": (lambda b, d, x: sparse.softmax(hubs(b, d).rows, 50 * x), [(3, 700, 2)]),
    **{f"{how} pooling": pooled(how) for how in ("sum", "mean", "max", "mean+max")},
    "dropout": (dropped, [(3, 50, 30)]),
    "adam": (adam_steps, [(3, 3, 1230)]),
}


def result(name, blocks, device):
    operation, shapes = OPERATIONS[name]
    torch.manual_seed(0)
    inputs = [torch.randn(shape).to(device).requires_grad_() for shape in shapes]
    out = operation(blocks, device, *inputs)
    return [t.cpu() for t in (out, *torch.autograd.grad(out, inputs, torch.randn(out.shape).to(device)))]


def training_losses():
    """GAT has no batch norm here, since Adam would amplify the rounding noise of its zero bias before one."""
    plans = [
        toys.plan("gat", "graph", [{}, {}], epochs=2, layers=1, batch_size=20, norm="layer", attention_dropout=0.3),
        toys.plan("gin", "graph", [{}], epochs=2, layers=1, batch_size=20),
        toys.plan("gcn", "link", [{}, {}], epochs=2, layers=1, dropout=0.2),
    ]
    return [outcome.curves[:, :2].tolist() for plan in plans for outcome in toys.finish(toys.trainer(plan))]


@pytest.fixture(scope="module")
def interpreted(tmp_path_factory):
    """From a process of its own, since Triton settles at import whether it interprets."""
    file = tmp_path_factory.mktemp("triton") / "results.pt"
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, __file__, file], env=environment, check=True)
    return torch.load(file)


def test_interpreted_kernels_match_torch(interpreted):
    expected = {f"{name} {blocks}": result(name, blocks, "cpu") for name in OPERATIONS for blocks in (1, 3)}
    assert_close(interpreted, expected | {"training": training_losses()}, rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") == "1", reason="the interpreter compiles nothing")
def test_kernels_compile_for_an_h100(monkeypatch, tmp_path):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernels, compiled = importlib.import_module("gnnbench.ops.kernels"), {}
    types = {
        torch.float32: "*fp32",
        torch.float64: "*fp64",
        torch.int32: "*i32",
        torch.int16: "*i16",
        int: "i32",
        float: "fp32",
    }

    def compile_instead(kernel, *args, grid, warmup, **options):
        given = dict(zip(kernel.arg_names, args, strict=True))
        constants = {name: value for name, value in given.items() if name.isupper()}
        signature = {
            n: "constexpr" if n in constants else types[getattr(v, "dtype", type(v))] for n, v in given.items()
        }
        if kernel.__name__ not in compiled:
            source = ASTSource(kernel, signature, constants)
            compiled[kernel.__name__] = triton.compile(source, GPUTarget("cuda", 90, 32), options)

    monkeypatch.setattr(triton.JITFunction, "run", compile_instead)
    monkeypatch.setattr(backend, "_kernels", lambda cuda: kernels)
    for name in ("own weights", "softmax", "batch norm", "max pooling", "dropout", "adam"):
        result(name, 3, "cpu")
    assert len(compiled) == 10
    assert all(kernel.asm["cubin"] and "atom." not in kernel.asm["ptx"] for kernel in compiled.values())


def test_a_long_row_is_summed_in_short_chunks():
    ids = torch.tensor([0, 2, 3]).repeat_interleave(torch.tensor([5, 11_875, 60]))
    entry_ptr, ptr, _ = Index(ids[None], 5, ascending=True, longest=11_875).chunks
    assert entry_ptr.diff().max() == 128 and ptr.diff().max() < 128
    assert entry_ptr[ptr].tolist() == [0, 5, 5, 11_880, 11_940, 11_940]


@pytest.mark.gpu
@NO_GPU
@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize("name", OPERATIONS)
def test_kernels_on_a_gpu_match_torch_on_a_cpu(name, blocks):
    assert_close(result(name, blocks, "cuda"), result(name, blocks, "cpu"), rtol=1e-4, atol=1e-4)


if __name__ == "__main__":
    assert backend.kernels_for(torch.ones(1))
    results = {f"{name} {blocks}": result(name, blocks, "cpu") for name in OPERATIONS for blocks in (1, 3)}
    torch.save(results | {"training": training_losses()}, sys.argv[1])
