import tracemalloc
from contextlib import contextmanager

from gpuportal.limits import MIB


@contextmanager
def memory_cap(mebibytes):
    """Fails if Python holds more than this at any moment of the block, beyond what it held before."""
    tracemalloc.start()
    try:
        yield
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < mebibytes * MIB
