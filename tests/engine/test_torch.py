"""The GPU's executor against the oracle: on a GPU if there is one, or on CPU tensors."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import (
    ARCHITECTURES,
    GRID_ARCHITECTURES,
    assert_executors_agree,
    grid_examples,
    new_network,
    new_trainer,
    on_grid,
    random_examples,
    run_python,
    shop,
)

import axonal
from axonal import nn
from axonal.engine.array import replay, torch_executor
from axonal.formulas.losses import CATEGORICAL_CROSS_ENTROPY
from axonal.formulas.updates import Adam
from axonal.training.backend import Backend

DEVICE = Backend("array", device="cuda")
HAS_GPU = torch.cuda.is_available()


@pytest.fixture
def device(monkeypatch):
    if not HAS_GPU:
        monkeypatch.setattr(torch_executor, "find_device", lambda: torch.device("cpu"))


@pytest.fixture
def batched_members(monkeypatch):
    counts, run = [], replay.Replay.run

    def counting(self, stints, first_row):
        counts.append(len(stints))
        return run(self, stints, first_row)

    monkeypatch.setattr(replay.Replay, "run", counting)
    return counts


@pytest.mark.parametrize("name", ["dropout", "concatenate", "gated", "curves"])
def test_dense_layers(device, name):
    examples = random_examples(25, 6, 3, weighted=True)
    assert_executors_agree([*ARCHITECTURES[name](5, 4), nn.Dense(3)], examples, 10, DEVICE)


@pytest.mark.parametrize("name", [name for name in GRID_ARCHITECTURES if name != "gru"])
def test_layers_on_grids(device, name):
    grid = (2, 1) if name == "elman" else (5, 6)
    layers = on_grid(grid, GRID_ARCHITECTURES[name](3))
    assert_executors_agree(layers, grid_examples(12, grid, 2), 6, DEVICE, 1e-8)


def test_members_that_step_together_learn_what_they_would_alone(device, batched_members):
    examples, loss = random_examples(50, 6, 1), CATEGORICAL_CROSS_ENTROPY
    examples.targets[:, 0] = np.arange(50) % 3

    def train(seed, backend):
        network = new_network([*ARCHITECTURES["curves"](5, 4), nn.Dense(3)], 6, seed=seed)
        trainer = new_trainer(network, examples, 10, backend, Adam(), loss)
        order = np.random.default_rng(seed).permutation(40 + seed)
        losses = [trainer.epoch(examples, order, rate=0.01) for _ in range(2 + seed // 2)]
        return np.concatenate([losses, *network.weights], axis=None)

    def in_gang(seed):
        with gang.membership():
            return train(seed, DEVICE)

    gang = torch_executor.Gang(3)
    with ThreadPoolExecutor(3) as pool:
        for seed, found in enumerate(pool.map(in_gang, range(3))):
            np.testing.assert_allclose(found, train(seed, Backend("array")), atol=1e-9)
    assert batched_members.count(3) == 2


def test_a_table_trains_in_batched_members_and_predicts_without_pytorch(
    device, batched_members, tmp_path
):
    frame, spending = shop(130)
    model = axonal.TabularRegressor(device="cuda", time_limit=60).fit(frame, spending)
    assert max(batched_members) > 1
    assert model.score(*shop(200, seed=1)) > 0.7
    axonal.save(model, tmp_path / "model")
    run_python(f"""
        import sys, axonal
        model = axonal.load({str(tmp_path / "model")!r})
        assert model.predict({{name: [None] for name in model.columns_}}).shape == (1,)
        assert "torch" not in sys.modules
    """)


def test_estimators_learn_the_same_on_either_device(device):
    X, y = random_examples(60, 16, 1)[0], np.arange(60) % 3
    mlps, nets = [], []
    for where in ("cpu", "cuda"):
        options = {"device": where, "random_state": 0, "batch_size": 30}
        mlps.append(axonal.MLPClassifier((5,), max_iter=3, **options).fit(X, y).coefs_[0])
        layers = [nn.Conv(4, bias=False), nn.BatchNorm()]
        model = axonal.ImageRegressor(architecture=layers, epochs=2, precision="float32", **options)
        nets.append(model.fit(X.reshape(-1, 4, 4), y).predict(X.reshape(-1, 4, 4)))
    np.testing.assert_allclose(*mlps, atol=1e-9)
    np.testing.assert_allclose(*nets, atol=0.01)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine with no GPU")
def test_an_absent_device_is_a_clear_error():
    with pytest.raises(ValueError, match="needs a CUDA GPU"):
        axonal.MLPRegressor(device="cuda").fit(np.eye(3), [1, 2, 3])
