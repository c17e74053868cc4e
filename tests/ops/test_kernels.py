"""Triton's kernels against their torch forms: interpreted on a CPU, compiled for an H100, and run on a GPU if any."""

import importlib
import os
import subprocess
import sys

import pytest
import torch
import toys
from torch.testing import assert_close

from gnnbench.ops import backend, sparse
from gnnbench.ops.graph import Graph
from gnnbench.ops.norm import BatchNorm
from gnnbench.ops.pattern import Index, Pattern

triton = pytest.importorskip("triton", reason="Triton exists for Linux only")
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def pattern(blocks, device):
    """Nine rows, of which the first and last are empty, and seven columns."""
    generator = torch.Generator().manual_seed(blocks)
    rows = torch.randint(1, 8, (blocks, 20), generator=generator).sort().values
    columns = torch.randint(7, (blocks, 20), generator=generator)
    return Pattern(Index(rows.to(device), 9, ascending=True), Index(columns.to(device), 7))


def norm(blocks, device, x, weight, bias):
    real = (torch.arange(150, device=device) < torch.tensor([[140], [1], [150]], device=device)[:blocks]).float()
    mean, var = torch.zeros_like(weight), torch.ones_like(weight)
    graph = Graph(pattern(1, device), torch.float32, real=real[..., None])
    out = BatchNorm(20)._normalize(graph.real, x, weight, bias, mean, var) * graph.real
    return torch.cat([out, mean[:, None], var[:, None]], 1)


OPERATIONS = {
    "plain product": (lambda b, d, x: sparse.product(pattern(b, d), None, x), [(3, 7, 1, 5)]),
    "shared weights": (lambda b, d, w, x: sparse.product(pattern(b, d), w, x), [(1, 20, 1), (3, 7, 1, 100)]),
    "own weights": (lambda b, d, w, x: sparse.product(pattern(b, d), w, x), [(3, 20, 2), (3, 7, 2, 3)]),
    "shared x": (lambda b, d, w, x: sparse.product(pattern(b, d), w, x), [(3, 20, 1), (1, 7, 2, 3)]),
    "take": (lambda b, d, x: sparse.take(pattern(b, d).columns, x), [(3, 7, 2, 3)]),
    "maximum": (lambda b, d, x: sparse.maximum(pattern(b, d).rows, x), [(3, 20, 4)]),
    "softmax": (lambda b, d, x: sparse.softmax(pattern(b, d).rows, 50 * x), [(3, 20, 2)]),
    "batch norm": (norm, [(3, 150, 20), (3, 20), (3, 20)]),
}


def result(name, blocks, device):
    operation, shapes = OPERATIONS[name]
    torch.manual_seed(0)
    inputs = [torch.randn(shape).to(device).requires_grad_() for shape in shapes]
    out = operation(blocks, device, *inputs)
    return [t.cpu() for t in (out, *torch.autograd.grad(out, inputs, torch.randn(out.shape).to(device)))]


def training_losses():
    plan = toys.plan("gat", "graph", [{}, {}], epochs=2, layers=1, batch_size=20, attention_dropout=0.3)
    return [outcome.curves[:, 0].tolist() for outcome in toys.finish(toys.trainer(plan))]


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
    types = {torch.float32: "*fp32", torch.int32: "*i32", int: "i32", float: "fp32"}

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
    for name in ("own weights", "softmax", "batch norm"):
        result(name, 3, "cpu")
    assert len(compiled) == 6
    assert all(kernel.asm["cubin"] and "atom." not in kernel.asm["ptx"] for kernel in compiled.values())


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
