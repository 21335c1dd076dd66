"""What the engine asks of the processor and of the system."""

import numpy as np
import psutil
import pytest

from axonal.engine import memory
from axonal.engine.buffers import allocate_block
from axonal.engine.cpu.runtime.executor import CpuExecutor
from axonal.nn.graph import Graph


def test_kernels_flush_denormals_and_leave_the_mode_as_it_was():
    graph, values = Graph(training=False), np.array([[1e-30, 1.0]], np.float32)
    graph.write_feed(graph.map(lambda x: x * 1e-10, graph.read_feed(2)))
    results = np.empty_like(values)
    CpuExecutor(graph.program(values.dtype, 1), {}).run((values, results))
    assert results.view(np.uint32)[0, 0] == 0 and results[0, 1] == np.float32(1e-10)
    assert (values * np.float32(1e-10)).view(np.uint32)[0, 0] != 0


@pytest.mark.parametrize(
    ("name", "statistics"),
    [
        ("memory.max", "anon 400000000\nfile 90000000\n"),
        ("memory/memory.limit_in_bytes", "rss 7\ntotal_cache 90000000\ntotal_rss 400000000\n"),
    ],
)
def test_a_containers_limit_counts(name, statistics, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CONTROL_GROUP", tmp_path)
    limit = tmp_path / name
    limit.parent.mkdir(exist_ok=True)
    limit.with_name("memory.stat").write_text(statistics)
    limit.write_text("500000000\n")
    assert (memory.total_memory(), memory.free_memory()) == (500_000_000, 100_000_000)
    with pytest.raises(MemoryError, match=r"needs 0\.2 GB of memory, and 0\.1 GB is free"):
        allocate_block([(50_000_000,)], np.float32)
    limit.write_text("max\n")
    assert memory.total_memory() == psutil.virtual_memory().total
    assert allocate_block([(50_000_000,)], np.float32)[0].size == 50_000_000
