"""These tests run on the null GPU: `tox -e nullgpu`, or `python tests/nullgpu -m pytest -m nullgpu`."""

from types import SimpleNamespace

import nullgpu
import pytest


@pytest.fixture(autouse=True)
def counted():
    """Gives a function for the counts since the test began, and fails a test that has caused a violation."""
    if not nullgpu.is_active():
        pytest.fail("Start pytest on the null GPU: python tests/nullgpu -m pytest -m nullgpu")
    counters = nullgpu.counters()
    for name in nullgpu.COUNTERS:
        counters[name] = 0
    yield lambda: SimpleNamespace(**{name: int(counters[name]) for name in nullgpu.COUNTERS})
    assert counters.violations == 0
