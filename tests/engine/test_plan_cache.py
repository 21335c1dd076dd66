"""Programs of one form share a plan, and nothing else."""

import gc
import weakref

import numpy as np
import pytest
from support import ARCHITECTURES, new_network, new_trainer, random_examples

from axonal import nn
from axonal.engine.buffers import Buffer, Role
from axonal.engine.cpu.runtime.executor import CpuExecutor
from axonal.formulas.updates import Adam
from axonal.nn.graph import Graph
from axonal.training.backend import Backend


def scaling(factor, offsets, dtype):
    graph = Graph(training=False)
    constant = Buffer((1, 2), Role.CONSTANT, np.array(offsets))
    graph.write_feed(graph.map(lambda x, c: x * factor + c, graph.read_feed(2), constant))
    return CpuExecutor(graph.program(np.dtype(dtype), 4), {})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_program_keeps_its_own_constants(dtype):
    cases = [(2.0, [1, 2]), (2.0, [3, 4]), (1e30, [1, 2])]
    executors = [scaling(*case, dtype) for case in cases]
    assert executors[0].plan is executors[1].plan
    for executor, (factor, offsets) in zip(executors, cases, strict=True):
        rows, results = np.arange(10, dtype=dtype).reshape(5, 2), np.empty((5, 2), dtype)
        executor.run((rows, results))
        np.testing.assert_allclose(results, rows * factor + offsets, rtol=1e-6)


def test_networks_that_share_a_plan_train_apart():
    examples = [random_examples(90, 7, 3, np.float64) for _ in range(2)]
    examples[1].inputs[...] *= 2

    def trained(backend):
        layers = [*ARCHITECTURES["dropout"](9, 8), nn.Dense(3)]
        trainers = [
            new_trainer(new_network(layers, 7, np.float64), each, 32, backend, Adam())
            for each in examples
        ]
        for trainer, each in [*zip(trainers, examples, strict=True)] * 2:
            trainer.epoch(each, rate=0.01)
        return trainers

    fast = trained(Backend())
    assert fast[0].executor.plan is fast[1].executor.plan
    for found, expected in zip(fast, trained(Backend("array")), strict=True):
        for a, b in zip(found.network.weights, expected.network.weights, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-9)


def test_a_kept_plan_does_not_keep_the_weights():
    network = new_network([nn.Dense(11), nn.Dense(3)], 5, np.float32)
    trainer = new_trainer(network, random_examples(20, 5, 3, np.float32), 10, Backend(), Adam())
    blocks = [weakref.ref(each[0].base) for each in (network.weights, trainer.optimizer.state)]
    del network, trainer
    gc.collect()
    assert [block() for block in blocks] == [None, None]
