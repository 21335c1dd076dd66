"""The CPU executor against the array executor. `test_compiling.py` reruns these for other CPUs."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import sparse
from support import (
    ARCHITECTURES,
    GRID_ARCHITECTURES,
    assert_executors_agree,
    new_network,
    new_trainer,
    on_grid,
    random_examples,
    trained,
)

from axonal import nn
from axonal.engine.buffers import ROWS, NumberType
from axonal.engine.cpu.codegen.target import has_bfloat16
from axonal.engine.cpu.planning.layout import paired_axis
from axonal.formulas.losses import CATEGORICAL_CROSS_ENTROPY
from axonal.formulas.updates import SGD, Adam
from axonal.training.backend import Backend
from axonal.training.predictor import Predictor
from axonal.training.rows import Examples

widths = st.one_of(st.integers(1, 20), st.integers(21, 150))
batches = st.one_of(st.integers(1, 40), st.integers(41, 300))


@pytest.mark.parametrize("name", ARCHITECTURES)
@given(
    inputs=widths,
    a=widths,
    b=widths,
    outputs=st.integers(1, 20),
    batch=batches,
    rows=st.integers(2, 330),
)
@example(inputs=70, a=33, b=17, outputs=3, batch=1100, rows=2300)
@example(inputs=5, a=33, b=17, outputs=3, batch=1, rows=9)
def test_every_layer_in_float64(name, inputs, a, b, outputs, batch, rows):
    examples = random_examples(min(rows, 8 * batch), inputs, outputs, weighted=True)
    assert_executors_agree([*ARCHITECTURES[name](a, b), nn.Dense(outputs)], examples, batch)


@pytest.mark.parametrize("name", ["dropout", "concatenate", "tied"])
@given(inputs=widths, a=widths, b=widths, batch=batches, rows=st.integers(2, 330))
def test_float32(name, inputs, a, b, batch, rows):
    examples = random_examples(min(rows, 8 * batch), inputs, 2, np.float32)
    assert_executors_agree([*ARCHITECTURES[name](a, b), nn.Dense(2)], examples, batch)


@pytest.mark.parametrize("batch", [1, 3, 20, 48, 200, 1030])
def test_layers_large_enough_to_be_cut_into_tasks(batch):
    layers = [
        nn.Dense(610),
        nn.Activation("tanh"),
        nn.Dense(333),
        nn.Activation("tanh"),
        nn.Dense(5),
    ]
    assert_executors_agree(layers, random_examples(batch + batch // 2 + 1, 700, 5), batch)


@pytest.mark.parametrize(("batch", "bfloat16"), [(20, False), (70, False), (64, True)])
def test_sums_long_enough_to_be_cut_into_parts(batch, bfloat16):
    layers = [nn.Dense(74), nn.Activation("tanh"), nn.Dense(2)]
    examples = random_examples(batch + 9, 5601, 2, np.float32)
    assert_executors_agree(layers, examples, batch, Backend(bfloat16=bfloat16), 0.03 * bfloat16)


@given(classes=st.integers(3, 70), batch=batches)
def test_softmax_loss(classes, batch):
    examples = random_examples(100, 9, 1)
    examples.targets[:, 0] = np.arange(100) % classes
    assert_executors_agree([nn.Dense(classes)], examples, batch, loss=CATEGORICAL_CROSS_ENTROPY)


@given(
    inputs=st.integers(1, 3000),
    units=widths,
    batch=batches,
    index=st.sampled_from([np.int32, np.int64]),
)
@example(inputs=70_000, units=100, batch=1100, index=np.int32)
def test_sparse_input(inputs, units, batch, index):
    rows = 2 * batch + 3
    density = min(0.5, 9 / inputs)
    matrix = sparse.random_array(
        (rows, inputs), density=density, format="csr", random_state=np.random.default_rng(0)
    )
    matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
    examples = Examples(matrix, random_examples(rows, 1, 2).targets)
    assert_executors_agree([nn.Dense(units), nn.Activation("tanh"), nn.Dense(2)], examples, batch)


@given(
    inputs=st.integers(32, 150), a=st.integers(32, 400), batch=st.sampled_from([32, 63, 200, 1100])
)
def test_bfloat16_is_close_to_float32(inputs, a, batch):
    layers = [
        nn.Dense(a),
        nn.Activation("tanh"),
        nn.Dense(a + 1),
        nn.Activation("tanh"),
        nn.Dense(2),
    ]
    examples = random_examples(3 * batch + 5, inputs, 2, np.float32)
    assert_executors_agree(layers, examples, batch, Backend(bfloat16=True), tolerance=0.03)
    exact, rounded = (
        trained(Backend(bfloat16=b), layers, examples, batch)[0] for b in (False, True)
    )
    assert (exact != rounded) == has_bfloat16()


def test_bfloat16_weights_follow_their_updates():
    examples = random_examples(640, 64, 40, np.float32)
    examples.targets[:] = examples.inputs[:, :40]
    losses = []
    for bfloat16 in (False, True):
        network = new_network([nn.Dense(40)], 64, np.float32)
        trainer = new_trainer(network, examples, 64, Backend(bfloat16=bfloat16), SGD())
        losses.append(trainer.epoch(examples, rate=0.4))
    assert losses[1] == pytest.approx(losses[0], rel=0.01)


@pytest.mark.skipif(not has_bfloat16(), reason="needs a CPU with bfloat16")
def test_activations_and_their_gradients_are_stored_only_in_bfloat16():
    layers = [
        nn.Dense(100),
        nn.Activation("relu"),
        nn.Dense(90),
        nn.Activation("relu"),
        nn.Dense(40),
    ]
    examples, network = random_examples(64, 50, 40, np.float32), new_network(layers, 50, np.float32)
    plan = new_trainer(network, examples, 64, Backend(bfloat16=True)).executor.plan
    hidden = [b for b in plan.memory.scratch if b.shape in ((ROWS, 100), (ROWS, 90))]
    assert {buffer.number_type for buffer in hidden} == {NumberType.BFLOAT16}


@pytest.mark.parametrize("fixed_weights", [False, True])
def test_work_on_the_weights_alone_follows_them_unless_they_are_fixed(
    fixed_weights,
):
    network = new_network([nn.BatchNorm()], 3)
    backend, inputs = Backend(fixed_weights=fixed_weights), np.ones((200, 3))
    predictor = Predictor(network, lambda z: z, backend)
    np.testing.assert_allclose(predictor(inputs), 1, rtol=1e-4)
    network.weights[0][...] = 2
    np.testing.assert_allclose(predictor(inputs), 1 if fixed_weights else 2, rtol=1e-4)


def logical_views(executor):
    """The part of each scratch array that belongs to its buffer."""
    for buffer in executor.plan.memory.scratch:
        stored, axis = executor.loaded.stored(buffer), executor.plan.layout.inner_axis(buffer)
        halved = paired_axis(buffer) == axis
        size = buffer.shape[axis]
        yield stored if size == ROWS else stored[..., : (size + halved) >> halved]


@pytest.mark.parametrize("name", ["dropout", "concatenate", "curves"])
@given(inputs=widths, a=widths, b=widths, batch=batches, bfloat16=st.booleans())
def test_no_kernel_writes_outside_its_buffers_or_uses_what_lies_there(
    name, inputs, a, b, batch, bfloat16
):
    assert_guards_hold([*ARCHITECTURES[name](a, b), nn.Dense(3)], inputs, batch, bfloat16)


@pytest.mark.parametrize("name", ["max_pool", "batch_norm", "augmented"])
@pytest.mark.parametrize(("channels", "batch"), [(3, 9), (18, 70)])
def test_nor_does_any_on_images(name, channels, batch):
    layers = on_grid((5, 6), GRID_ARCHITECTURES[name](channels + 1))
    assert_guards_hold(layers, 30 * channels, batch, bfloat16=True)


def assert_guards_hold(layers, inputs, batch, bfloat16):
    examples = random_examples(2 * batch + 1, inputs, 3, np.float32)
    network = new_network(layers, inputs, np.float32)
    trainer = new_trainer(network, examples, batch, Backend(bfloat16=bfloat16), Adam(), l2=0.1)
    groups = [network.weights, trainer.optimizer.state, list(logical_views(trainer.executor))]
    guard = np.uint32(0x7FC0BEEF)  # A NaN, which would spread to the loss.
    for views in groups:
        saved = [view.copy() for view in views]
        views[0].base.view(np.uint32)[:] = guard
        for view, values in zip(views, saved, strict=True):
            view[...] = values
    assert np.isfinite([trainer.epoch(examples, rate=0.001) for _ in range(2)]).all()
    for views in groups:
        for view in views:
            view.view(np.uint32)[...] = guard
        assert (views[0].base.view(np.uint32) == guard).all()


def between_protected_pages(array, at_end):
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for start in (0, mmap.PAGESIZE + size):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE + (size - array.nbytes) * at_end
    guarded = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    guarded[...] = array
    return guarded


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@given(
    inputs=widths,
    outputs=st.integers(1, 20),
    batch=batches,
    rows=st.integers(1, 200),
    at_end=st.booleans(),
)
def test_no_kernel_reads_past_the_users_arrays(inputs, outputs, batch, rows, at_end):
    plain = random_examples(rows, inputs, outputs, np.float32, weighted=True)
    guarded = Examples(*(between_protected_pages(array, at_end) for array in plain))
    order = between_protected_pages(np.arange(rows)[::-1], at_end)
    results = []
    for examples in (plain, guarded):
        network = new_network([nn.Dense(outputs)], inputs, np.float32)
        loss = new_trainer(network, examples, batch, rule=SGD()).epoch(examples, order, rate=0.001)
        results.append((loss, Predictor(network, lambda z: z, Backend())(examples.inputs).tolist()))
    assert results[0] == results[1]
