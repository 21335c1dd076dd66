"""What can be checked of compiling and of graph capture with no GPU."""

import random
from contextlib import contextmanager
from pathlib import Path

import pytest
from gpu_support import GPU, HAS_GPU, TOLERANCE
from support import (
    ARCHITECTURES,
    assert_executors_agree,
    new_network,
    new_trainer,
    on_grid,
    random_examples,
    run_python,
)

pytest.importorskip("torch")
pytest.importorskip("triton")

import torch

from axonal import nn
from axonal.engine.gpu import replay
from axonal.formulas.updates import Adam

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")


def variants(layers, inputs, batch, members=1):
    examples = random_examples(1, inputs, 3)
    trainer = new_trainer(
        new_network(layers, inputs), examples, batch, GPU, Adam(), l2=0.01 * batch
    )
    return {
        (launch.kernel, variant)
        for launch in trainer.executor.plan.launches(batch, members)
        for variant in (launch.variant, *launch.alternatives)
    }


def test_a_new_shape_batch_size_or_number_of_members_needs_no_new_kernel():
    def dense(a, b):
        return [*ARCHITECTURES["dropout"](a, b), nn.Dense(3)]

    def images(side, channels):
        return on_grid((side, side), [nn.Conv(channels), nn.Activation("relu"), nn.MaxPool()])

    known = variants(dense(5, 4), 6, 10)
    for a, b, inputs, batch, members in [
        (2, 16, 2, 1, 1),
        (1024, 700, 784, 256, 1),
        (64, 9, 32, 16, 64),
    ]:
        assert variants(dense(a, b), inputs, batch, members) == known
    assert variants(images(64, 96), 64 * 64 * 40, 128) == variants(images(4, 2), 4 * 4 * 3, 5)
    assert variants([nn.Dense(5), nn.Activation("tanh"), nn.Dense(3)], 6, 10) - known


def test_every_kernel_and_primitive_compiles_for_an_h100(tmp_path):
    code = f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parents[2])!r})
        import numpy as np, triton
        from triton.backends.compiler import GPUTarget
        from support import Curves, new_network, on_grid
        from axonal import nn
        from axonal.engine.gpu.kernels import batches, fused, grids, products, rows
        from axonal.engine.gpu.launch import compile_kernels
        from axonal.engine.gpu.plan import LaunchPlan
        from axonal.formulas.tracing import PRIMITIVES, Symbol
        from axonal.nn.graph import Graph

        def every_primitive(x, *others):
            for name in sorted(PRIMITIVES):
                x = Symbol(name, x, *others[: fused._PRIMITIVES[name].count("{{}}") - 1])
            return x + others[2]

        layers = [nn.RandomShift(1), nn.RandomAffine(20), nn.Conv(4, bias=False), nn.MaxPool()]
        layers += [nn.Conv(4, bias=False), nn.AveragePool(), nn.Flatten(), Curves(3, True)]
        network = new_network(on_grid((4, 4), layers), 32)
        graph = Graph(training=True)
        output = network.forward(graph, graph.read_feed(32, in_bytes=True)).buffer
        gradient_of = graph.backward(output, graph.read_feed(3))
        for parameter in network.parameters:
            graph.assign(parameter.buffer, lambda g: g, gradient_of(parameter.buffer))
        graph.write_feed(graph.reduce("sum", graph.columns(output, 1, 2)))
        row, column = network.parameters[-1].buffer, graph.reduce("max", output)
        graph.add_to_total(every_primitive, output, row, column, graph.setting("rate"))

        def launches_of(**options):
            program = graph.program(np.dtype("float32"), 8, **options)
            return LaunchPlan(program, network.arrays()).launches(8, 1)

        launches = launches_of()

        found = [f for module in (batches, grids, products, rows) for f in vars(module).values()]
        functions = [f for f in found if isinstance(f, triton.JITFunction)]
        written = {{f for f in functions if f.fn.__annotations__["return"] is None}}
        assert len(written) > 10 and written <= {{launch.kernel for launch in launches}}
        # Of the formulas without a product, the last has all that any other has.
        chosen = [l for l in launches[:-1] if l.kernel in written or l.alternatives] + launches[-1:]
        for launch, kernel in zip(chosen, compile_kernels(chosen, GPUTarget("cuda", 90, 32))):
            assert kernel.asm["cubin"] and kernel.metadata.shared <= 100 * 1024
            if launch.alternatives:
                assert ".tf32" in kernel.asm["ptx"] and "cp.async" in kernel.asm["ptx"]
        assert "fma.rn.f32" in kernel.asm["ptx"]
        assert "ld.global.v4" in kernel.asm["ptx"] and "max.NaN" in kernel.asm["ptx"]

        product = next(l for l in launches_of(full_precision=True) if l.alternatives)
        (kernel,) = compile_kernels([product._replace(alternatives=())], GPUTarget("cuda", 80, 32))
        assert "mma" not in kernel.asm["ptx"]
    """
    run_python(code, TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path))


class Simulation:
    """Stands in for CUDA's streams and graphs. A replay takes any order that the waits allow."""

    def __init__(self):
        self.stream = self.graph = None
        self.random, self.replays = random.Random(0), 0

    def launch(self, call):
        if self.graph is None:
            return call()
        self.graph.nodes.append((call, self.stream.after))
        self.stream.after = {len(self.graph.nodes) - 1}

    @contextmanager
    def on(self, stream):
        earlier, self.stream = self.stream, stream
        yield
        self.stream = earlier


class Stream:
    after = frozenset()

    def record_event(self):
        return self.after

    def wait_event(self, event):
        self.after = self.after | event

    def wait_stream(self, other):
        self.wait_event(other.after)


class Graph:
    def __init__(self, simulation):
        self.simulation, self.nodes = simulation, []

    def capture_begin(self, capture_error_mode):
        self.simulation.graph = self

    def capture_end(self):
        self.simulation.graph = None

    def replay(self):
        done = set()
        self.simulation.replays += 1
        while ready := [
            n for n, (_, after) in enumerate(self.nodes) if n not in done and after <= done
        ]:
            number = self.simulation.random.choice([ready[-1], *ready])
            self.nodes[number][0]()
            done.add(number)


@pytest.mark.skipif(HAS_GPU, reason="the other tests replay real graphs")
def test_a_captured_step_is_right_in_any_order_that_its_streams_allow(monkeypatch):
    simulation, bind = Simulation(), replay.bind

    def simulated_bind(launches, memory):
        return [lambda call=call: simulation.launch(call) for call in bind(launches, memory)]

    monkeypatch.setattr(replay, "bind", simulated_bind)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: Graph(simulation))
    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", simulation.on)
    layers = [*ARCHITECTURES["curves"](5, 4), nn.Dropout(0.2), *ARCHITECTURES["concatenate"](2, 3)]
    assert_executors_agree([*layers, nn.Dense(3)], random_examples(26, 6, 3), 4, GPU, TOLERANCE)
    assert simulation.replays == 2
