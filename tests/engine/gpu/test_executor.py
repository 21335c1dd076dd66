"""The GPU's executor against the oracle: on a GPU if there is one, or in Triton's interpreter."""

from types import SimpleNamespace

import numpy as np
import pytest
from gpu_support import GPU, HAS_GPU, ORACLE, TOLERANCE, assert_close, needs_gpu
from scipy import sparse
from scipy.special import erf
from support import (
    ARCHITECTURES,
    GRID_ARCHITECTURES,
    ON_SEQUENCES,
    assert_executors_agree,
    grid_examples,
    new_network,
    new_trainer,
    on_grid,
    random_examples,
    run_python,
)

pytest.importorskip("torch")
pytest.importorskip("triton")

import torch
import triton
import triton.language as tl

import axonal
from axonal import nn
from axonal.engine.gpu import device, plan, prediction, storage
from axonal.engine.gpu.executor import GpuExecutor, Stack
from axonal.engine.gpu.kernels.products import round_to_tf32
from axonal.formulas.losses import CATEGORICAL_CROSS_ENTROPY
from axonal.formulas.updates import SGD, Muon
from axonal.nn.graph import Graph
from axonal.training.backend import fetch_weights, weights_on_device
from axonal.training.predictor import Predictor

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_dense_layers(name):
    examples = random_examples(25, 6, 3, weighted=True)
    assert_executors_agree([*ARCHITECTURES[name](5, 4), nn.Dense(3)], examples, 15, GPU, TOLERANCE)


@pytest.mark.parametrize("name", GRID_ARCHITECTURES)
def test_layers_on_grids(name):
    grid = (2, 1) if name in ON_SEQUENCES else (2, 3)
    layers = on_grid(grid, GRID_ARCHITECTURES[name](3))
    assert_executors_agree(layers, grid_examples(6, grid, 2), 6, GPU, TOLERANCE)


@pytest.mark.parametrize("large_from", [1, 10**9], ids=["large tiles", "small tiles"])
def test_matrices_of_several_tiles(monkeypatch, large_from):
    monkeypatch.setattr(plan, "_LARGE_TILES_FROM", large_from)
    layers = [nn.Dense(70), nn.Activation("softmax"), nn.Dense(67), nn.Dense(3)]
    assert_executors_agree(layers, random_examples(69, 66, 3, np.float32), 69, GPU, TOLERANCE)


def test_many_channels_and_bands_of_sites(monkeypatch):
    monkeypatch.setattr(plan, "_FILTER_BLOCKS", 2)
    layers = on_grid((1, 3), [nn.Conv(34, 1), nn.MaxPool(3, 1, 1)])
    assert_executors_agree(layers, grid_examples(66, (1, 3), 33), 66, GPU, TOLERANCE)


def test_bytes_with_a_softmax_and_the_update_of_filters():
    examples, results = grid_examples(7, (2, 2), 3, np.float32), []
    labels = np.arange(7, dtype=np.float32)[:, None] % 3
    examples = examples._replace(inputs=(examples.inputs % 4).astype(np.uint8), targets=labels)
    for backend in (GPU, ORACLE):
        network = new_network(on_grid((2, 2), [nn.Conv(5, 2, padding=0)]), 12, np.float32)
        loss = CATEGORICAL_CROSS_ENTROPY
        trainer = new_trainer(network, examples, 4, backend, Muon(), loss, clip=0.5)
        results.append([trainer.epoch(examples, rate=0.01), *network.weights])
    assert_close(*results)


def on_device(function, values):
    graph = Graph(training=False)
    graph.write_feed(graph.map(function, graph.read_feed(values.shape[1])))
    results = np.empty_like(values)
    GpuExecutor(graph.program(values.dtype, len(values)), {}).run((values, results))
    return results


def logic(x):
    chosen = ((x < 0) | (x >= 2)) & ~(x == -1) & (x != 3) & (x <= 8)
    return np.where(chosen, -abs(x), np.maximum(np.minimum(x, 1), 0.5))


@pytest.mark.parametrize("function", [np.exp, np.expm1, np.log, np.log1p, np.tanh, erf, logic])
def test_functions_are_accurate_near_zero_and_pass_on_nan(function):
    sizes = np.geomspace(1e-12, 20, 400)
    values = np.r_[sizes, -sizes, -1, 0, 2, 3, 8, np.inf, -np.inf, np.nan].astype(np.float32)
    with np.errstate(all="ignore"):
        exact = function(values.astype(float))
    np.testing.assert_allclose(on_device(function, values.reshape(-1, 8)).ravel(), exact, 3e-6)


def member(seed, backend, examples):
    layers = [*ARCHITECTURES["curves"](5, 4), nn.Dropout(0.1 + 0.2 * seed), nn.Dense(3)]
    network = new_network(layers, 6, seed=seed)
    options = {"decay": 0.3 + seed, "noise_seed": seed}
    return network, new_trainer(network, examples, 8, backend, SGD(0.5), **options)


def test_members_of_one_launch_have_their_own_rows_rate_dropout_and_decay():
    examples, rates = random_examples(30, 6, 3), [0.01, 0.02, 0.04]
    orders = [np.random.default_rng(seed).permutation(30)[:13] for seed in range(3)]
    networks, trainers = zip(*(member(seed, GPU, examples) for seed in range(3)), strict=True)
    settings = [
        t.settings(examples, *given) for t, *given in zip(trainers, orders, rates, strict=True)
    ]
    totals = Stack([trainer.executor for trainer in trainers]).run(examples.feeds, orders, settings)
    for seed, total in enumerate(totals):
        network, trainer = member(seed, ORACLE, examples)
        loss = trainer.epoch(examples, orders[seed], rate=rates[seed])
        assert_close([total / 13, *networks[seed].weights], [loss, *network.weights])
    other = new_trainer(new_network([nn.Dense(3)], 6), examples, 8, GPU)
    with pytest.raises(ValueError, match="one shape"):
        Stack([trainers[0].executor, other.executor])


def test_weights_and_rows_stay_on_the_device_until_they_are_fetched(monkeypatch):
    examples, seen, uploads = random_examples(10, 4, 2), {}, []
    upload = device.upload
    monkeypatch.setattr(device, "upload", lambda a, where: uploads.append(a) or upload(a, where))
    for backend in (ORACLE, GPU):
        network = new_network([nn.Dense(2)], 4)
        start, predictor = network.weights[0].copy(), Predictor(network, lambda z: z, backend)
        # Two executors take turns on the same weights, as sequences of two lengths do.
        trainers = [new_trainer(network, examples, size, backend, SGD(0.5)) for size in (10, 5)]
        with weights_on_device():
            for trainer in 2 * trainers:
                trainer.epoch(examples, rate=0.1)
            assert np.array_equal(network.weights[0], start) == (backend is GPU)
            assert len(uploads) == 2 * (backend is GPU)
            seen[backend] = [
                predictor(examples.inputs),
                predictor(sparse.csr_array(examples.inputs)),
            ]
            fetch_weights()
            network.weights[0] *= 2
            trainers[0].epoch(examples, rate=0.1)
        examples.inputs[0] *= -1
        trainers[1].epoch(examples, rate=0.1)
        examples.inputs[0] *= -1
        seen[backend] += [*network.weights, *trainers[0].optimizer.state]
    assert_close(seen[GPU], seen[ORACLE])


def test_only_a_large_input_is_predicted_on_the_device(monkeypatch):
    network, runs, run = new_network([nn.Dense(3), nn.Activation("softmax")], 5), [], Stack.run
    monkeypatch.setattr(Stack, "run", lambda *given: runs.append(1) or run(*given))
    monkeypatch.setattr(prediction, "LARGE_MULTIPLICATIONS", 50 * network.multiplications)
    monkeypatch.setattr(prediction, "_MOST_ROWS", 32)
    ours, oracle = (Predictor(network, lambda z: z, backend) for backend in (GPU, ORACLE))
    inputs = random_examples(70, 5, 1).inputs
    np.testing.assert_array_equal(ours(inputs[:49]), oracle(inputs[:49]))
    assert not runs
    assert_close([ours(inputs)], [oracle(inputs)])
    assert runs
    inputs[69, 4] = np.nan
    with pytest.raises(ValueError, match="contains NaN"):
        ours(inputs)


def test_an_estimator_learns_as_on_the_cpu_and_predicts_without_pytorch(tmp_path):
    X, y = random_examples(40, 6, 1).inputs, np.arange(40) % 3
    options = {"max_iter": 3, "random_state": 0, "solver": "sgd", "early_stopping": True}
    options |= {"learning_rate_init": 0.1, "executor": "array"}
    ours, usual = (
        axonal.MLPClassifier((5,), device=where, **options).fit(X, y) for where in ("cuda", "cpu")
    )
    assert ours.coefs_[0].dtype == np.float64
    assert_close([*ours.coefs_, ours.loss_curve_], [*usual.coefs_, usual.loss_curve_])
    axonal.save(ours, tmp_path / "model")
    run_python(f"""
        import sys, numpy, pytest, axonal
        from axonal.engine.gpu import prediction
        model = axonal.load({str(tmp_path / "model")!r})
        few = model.predict_proba(numpy.eye(6))
        assert "torch" not in sys.modules

        from axonal.engine.gpu import device
        prediction.LARGE_MULTIPLICATIONS = 0
        device.find_spec = lambda name: None
        assert (model.predict_proba(numpy.eye(6)) == few).all()
        with pytest.raises(ModuleNotFoundError, match=r"needs PyTorch.*axonal.gpu"):
            model.fit(numpy.eye(40, 6), numpy.arange(40) % 2)
    """)


def test_what_cannot_run_is_a_clear_error(monkeypatch):
    model, X, y = axonal.MLPRegressor(device="cuda"), np.eye(3), [1, 2, 3]
    with pytest.raises(ValueError, match="dense input only"):
        model.fit(sparse.csr_array(X), y)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(X * 1e200, y)  # Beyond float32.
    with pytest.raises(MemoryError, match=r"must fit in 8\.6 GB"):
        new_trainer(new_network([nn.Dense(3)], 3), random_examples(1, 3, 3), 1 << 29, GPU)

    def no_room(*shape, **options):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(storage.torch, "zeros", no_room)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (300_000_000, 10**10))
    with pytest.raises(MemoryError, match=r"GB of the GPU's memory, and 0\.3 GB is free"):
        model.fit(X, y)
    monkeypatch.setattr(device, "find_spec", lambda name: None if name == "triton" else name)
    with pytest.raises(ModuleNotFoundError, match="needs Triton"):
        model.fit(X, y)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine with no GPU")
def test_an_absent_device_is_a_clear_error(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with pytest.raises(ValueError, match="needs a CUDA GPU"):
        axonal.MLPRegressor(device="cuda").fit(np.eye(3), [1, 2, 3])


def fail(error):
    def raising(*_, **__):
        raise error

    return raising


@pytest.mark.parametrize(
    ("broken", "named"),
    [
        ({"triton.__version__": "3.1.0"}, "Triton 3.5 or later"),
        ({"torch.cuda.get_device_capability": lambda: (7, 5)}, "capability 8.0 or higher, not 7.5"),
        ({"torch.cuda.get_device_capability": fail(RuntimeError("forked"))}, "process .forked"),
        ({}, "a C compiler and Python's header files"),
    ],
)
def test_an_unusable_gpu_is_named_by_fit_and_not_used_to_predict(broken, named, monkeypatch):
    X, y = np.eye(3), [1, 2, 3]
    model = axonal.MLPRegressor(max_iter=1, executor="array").fit(X, y)
    expected = model.predict(X)
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    driver = SimpleNamespace(get_current_target=fail(RuntimeError("Failed to find C compiler")))
    monkeypatch.setattr(triton.runtime, "driver", SimpleNamespace(active=driver))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    for name, value in broken.items():
        monkeypatch.setattr(name, value)
    monkeypatch.setattr(device, "os", SimpleNamespace(getpid=lambda: named))  # A new process.
    monkeypatch.setattr(prediction, "LARGE_MULTIPLICATIONS", 0)
    np.testing.assert_array_equal(model.set_params(device="cuda").predict(X), expected)
    with pytest.raises((ImportError, ValueError), match=named):
        model.fit(X, y)


def test_a_full_gpu_leaves_the_prediction_to_the_cpu(monkeypatch):
    network, inputs = new_network([nn.Dense(3)], 5), random_examples(9, 5, 1).inputs
    monkeypatch.setattr(prediction, "LARGE_MULTIPLICATIONS", 0)
    monkeypatch.setattr(torch, "zeros", fail(torch.OutOfMemoryError()))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (0, 10**10))
    ours, oracle = (Predictor(network, lambda z: z, backend) for backend in (GPU, ORACLE))
    with pytest.warns(UserWarning, match="on the CPU.*GPU's memory"):
        np.testing.assert_array_equal(ours(inputs), oracle(inputs))


@triton.jit
def round_in_place(numbers):
    cells = numbers + tl.arange(0, 256)
    tl.store(cells, round_to_tf32(tl.load(cells)))


def test_factors_are_rounded_to_the_nearest_tf32_and_not_cut_off():
    numbers = np.random.default_rng(0).uniform(1, 9, 256).astype(np.float32)
    numbers[::2] *= -1
    numbers[:3] = np.inf, 0, np.uint32(0x7FFFFFFF).view(np.float32)  # The last is a GPU's NaN.
    found = device.upload(numbers, device.find_device())
    round_in_place[(1,)](found)
    # Half precision has as many digits as TF32.
    np.testing.assert_array_equal(found.cpu().numpy(), numbers.astype(np.float16))


@needs_gpu
def test_a_full_device_is_a_clear_error():
    with pytest.raises(MemoryError, match=r"The rows would take 4,000\.0 GB"):
        device.allocate((10**12,), torch.float32, device.find_device(), "The rows")


@needs_gpu
@pytest.mark.parametrize("name", GRID_ARCHITECTURES)
def test_many_steps_replayed_from_graphs(name):
    grid = (7, 1) if name in ON_SEQUENCES else (9, 8)
    layers = on_grid(grid, GRID_ARCHITECTURES[name](12))
    assert_executors_agree(layers, grid_examples(500, grid, 3), 48, GPU, TOLERANCE)
