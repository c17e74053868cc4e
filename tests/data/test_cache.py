import os
import subprocess
import sys

import numpy as np
import pytest
from data_cases import benchmark

from gnnbench.data import cache
from gnnbench.data.prepare import prepare
from gnnbench.data.serialize import content_digest

WORKER = """
import sys
from gnnbench.data.cache import cached
import numpy as np

def build():
    print("built")
    return np.arange(2**21), "text"

sys.stdin.read()
assert cached("key", build)[0].sum() == 2**20 * (2**21 - 1)
"""
WARM = """
import sys
from gnnbench.data.prepare import prepare
from gnnbench.spec.catalog import load_benchmark

print(prepare(load_benchmark("digits-link"), None).data_digest, *{"torch", "scipy", "sklearn"} & set(sys.modules))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GNNBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def flip_last_bit(file):
    content = file.read_bytes()
    before = file.stat()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


DAMAGE = {
    "cut array": ("arrays/*", lambda file: file.write_bytes(file.read_bytes()[:-8])),
    "flipped bit": ("arrays/*", flip_last_bit),
    "lost array": ("arrays/*", lambda file: file.unlink()),
    "cut entry": ("entries/*", lambda file: file.write_bytes(file.read_bytes()[:20])),
    "edited entry": ("entries/*", lambda file: file.write_text(file.read_text().replace("text", "next"))),
}


@pytest.mark.parametrize("length", [10, cache.LARGE_BYTES // 8])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt_once(folder, damage, length):
    builds = []

    def build():
        builds.append(1)
        return np.arange(length), "text"

    cache.cached("key", build)
    cache.cached("key", build)
    assert len(builds) == 1
    pattern, spoil = DAMAGE[damage]
    for file in folder.glob(pattern):
        spoil(file)
    for _ in range(2):
        array, text = cache.cached("key", build)
        assert np.array_equal(array, np.arange(length))
        assert (text, len(builds)) == ("text", 2)


def test_large_arrays_are_mapped_shared_and_safe_from_writes(folder):
    def build():
        return (np.zeros(cache.LARGE_BYTES, np.uint8),)

    (array,) = cache.cached("first", build)
    assert isinstance(array.base, np.memmap)
    array[0] = 1
    assert cache.cached("first", pytest.fail)[0][0] == cache.cached("second", build)[0][0] == 0
    assert len(list(folder.glob("arrays/*"))) == 1


def test_a_failed_build_leaves_no_entry():
    with pytest.raises(ZeroDivisionError):
        cache.cached("key", lambda: (1 / 0,))
    assert cache.cached("key", lambda: (2,)) == (2,)


def test_four_processes_on_an_empty_cache_build_once(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER], **pipes) for _ in range(4)]
    for worker in workers:
        worker.stdin.close()
    assert [worker.wait() for worker in workers] == [0] * 4
    assert "".join(worker.stdout.read() for worker in workers) == "built\n"
    assert not list(folder.rglob("*.part"))


def test_cached_uncached_and_unwritable_agree(folder, tmp_path, monkeypatch):
    case = benchmark("link", {"kind": "links", "splits": 2})
    results = [prepare(case, None), prepare(case, None)]
    (tmp_path / "file").touch()
    monkeypatch.setenv("GNNBENCH_CACHE", str(tmp_path / "file" / "cache"))
    results.append(prepare(case, None))
    assert len({content_digest(r.dataset, r.folds, r.data_digest, r.split_digests, r.protocol) for r in results}) == 1


def test_an_edited_option_is_never_served_stale():
    edits = [{}, {"features": {"positions": False}}, {"features": {"scaling": "rows"}}, {"subset": {"size": 99}}]
    assert len({prepare(benchmark("graph", {"kind": "cv"}, **edit), None).data_digest for edit in edits}) == len(edits)
    assert len(prepare(benchmark("graph", {"kind": "cv", "folds": 2}), None).folds) == 2


def test_a_warm_start_imports_nothing_heavy():
    digest = prepare(benchmark("link", {"kind": "links", "splits": 3}), None).data_digest
    assert subprocess.check_output([sys.executable, "-c", WARM], text=True).split() == [digest]
