"""Functions from tables, in both executors and in each layout, against NumPy."""

import numpy as np
import pytest

from axonal.engine.array.executor import ArrayExecutor
from axonal.engine.cpu.runtime.executor import CpuExecutor
from axonal.nn.graph import Graph
from axonal.nn.ops import Tensor
from axonal.nn.searching import interpolate, places_of, select

RANDOM = np.random.default_rng(0)
KNOTS = [np.sort(RANDOM.normal(size=n)) for n in (1, 2, 5, 32, 33)]
HEIGHTS = [RANDOM.random(len(each)) for each in KNOTS]
X = RANDOM.normal(0, 2, (200, 5))
X[:3] = [[-np.inf], [np.inf], [0]]
X[3:36] = np.transpose([np.resize(each, 33) for each in KNOTS])


@pytest.fixture(params=[(ArrayExecutor, 64), (CpuExecutor, 1), (CpuExecutor, 6), (CpuExecutor, 64)])
def run(request):
    def run(function, seeds=None):
        executor, batch_size = request.param
        graph = Graph(training=False)
        graph.watch(x := graph.read_feed(5))
        y = function(Tensor(graph, x)).buffer
        y = y if seeds is None else graph.backward(y, graph.read_feed(seeds.shape[1]))(x)
        graph.write_feed(y)
        result = np.empty((len(X), y.shape[1]))
        feeds = (X, result) if seeds is None else (X, seeds, result)
        executor(graph.program(X.dtype, batch_size), {}).run(feeds)
        return result

    return run


def test_interpolation_is_numpys(run):
    expected = np.transpose(list(map(np.interp, X.T, KNOTS, HEIGHTS)))
    np.testing.assert_allclose(run(lambda x: interpolate(x, KNOTS, HEIGHTS)), expected, atol=1e-14)


def test_places_are_those_of_a_dict(run):
    places = [{key: place for place, key in enumerate(keys, 1)} for keys in KNOTS]
    expected = [[own.get(cell, 0) for own, cell in zip(places, row, strict=True)] for row in X]
    np.testing.assert_array_equal(run(lambda x: places_of(x, KNOTS)), expected)


def test_a_column_gets_the_gradients_of_all_its_copies(run):
    columns, seeds = [4, 0, 4, 1, 4, 0] * 3, RANDOM.normal(size=(200, 18))
    np.testing.assert_array_equal(run(lambda x: select(x, columns)), X[:, columns])
    found = run(lambda x: select(x, columns), seeds)
    np.testing.assert_allclose(found, seeds @ np.eye(5)[columns], atol=1e-14)
