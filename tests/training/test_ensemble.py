"""Members on threads, and stacked on a GPU or in Triton's interpreter."""

import math
from concurrent.futures import Future
from queue import SimpleQueue

import numpy as np
import pytest
from gpu_support import GPU, ORACLE, assert_close, needs_triton
from support import random_examples

from axonal import nn
from axonal.formulas.losses import SQUARED
from axonal.formulas.updates import Adam
from axonal.nn.network import Network
from axonal.nn.objective import Objective
from axonal.training.checkpoint import Checkpoint
from axonal.training.distributed import remote
from axonal.training.distributed.workers import LocalWorkers, ShuffledBlocks
from axonal.training.ensemble.blocks import Blocks
from axonal.training.ensemble.member import Ensemble, Hyperparameters, Member
from axonal.training.ensemble.members import FitOptions, train_members

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")

EXAMPLES = random_examples(40, 3, 1, np.float32)
BLOCKS = np.split(np.hstack(EXAMPLES.feeds), 2)
# Width, epochs and rate. The first and the last have one shape.
STYLES = [(4, 2, 0.02), (5, 2, 0.03), (4, 3, 0.05)]


def new_ensemble(backend, held_out=(8, 8, 8)):
    def member(seed, width, epochs, rate):
        def start(inputs, rows, random):
            network = Network([nn.Dense(width), nn.Dense(1)], 3, np.float32)
            network.initialize(random)
            return network

        hyperparameters = Hyperparameters(epochs, 16, 16, Adam(epsilon=0.1), rate, 0.1, backend)
        return Member(start, hyperparameters, seed, np.arange(held_out[seed]) + 8 * seed)

    members = [member(seed, *style) for seed, style in enumerate(STYLES)]
    return Ensemble(members, EXAMPLES, None, Objective(SQUARED))


def train(backend, shuffled=None, threads=1, held_out=(8, 8, 8), checkpoint=None, callback=None):
    options = FitOptions(range(3), math.inf, False, checkpoint, backend.device, callback)
    return LocalWorkers(threads).train(new_ensemble(backend, held_out), shuffled, options)


def results(trained):
    return [array for member in trained for array in (member.curve, *member.network.weights)]


@pytest.fixture
def stacked(monkeypatch):
    """For each training run on the device, its members and their rows."""
    from axonal.engine.gpu.executor import Stack

    shapes, run = [], Stack.run

    def counting(stack, feeds, orders, settings):
        shapes.extend([np.shape(orders)] if settings else [])
        return run(stack, feeds, orders, settings)

    monkeypatch.setattr(Stack, "run", counting)
    return shapes


@needs_triton
def test_stacked_members_learn_what_they_would_alone(stacked):
    assert_close(results(train(GPU)), results(train(ORACLE)))
    assert set(stacked) == {(2, 16), (1, 16)}  # The two of one shape train together.


@needs_triton
def test_members_with_fewer_rows_repeat_some_to_stay_in_step(stacked):
    trained = train(GPU, held_out=(8, 8, 11), callback=lambda number, curve: len(curve) == 2)
    assert set(stacked) == {(2, 16), (1, 16)}
    assert [member.curve[-1, 0] for member in trained] == [1, 1, 1]


@needs_triton
def test_a_block_is_read_and_uploaded_once_for_all_members(monkeypatch):
    from axonal.engine.gpu import device

    read, uploaded, upload = [], [], device.upload

    def counting(array, where):
        uploaded.extend([array[0, 0]] if array.shape == (20, 3) else [])
        return upload(array, where)

    monkeypatch.setattr(device, "upload", counting)
    shuffled = ShuffledBlocks(Blocks([20, 20]), lambda n: read.append(n) or BLOCKS[n].copy())
    together = train(GPU, shuffled)
    # Of two blocks, each is the other's next, so both stay.
    assert (read, uploaded) == ([0, 1], [block[0, 0] for block in BLOCKS])
    assert_close(results(together), results(train(ORACLE, shuffled)))


@pytest.mark.parametrize("threads", [1, 3])
def test_the_callback_sees_each_validation(threads):
    seen = {number: [] for number in range(3)}
    trained = train(ORACLE, threads=threads, callback=lambda n, curve: seen[n].append(curve))
    for number, member in enumerate(trained):
        assert [len(curve) for curve in seen[number]] == [*range(1, 2 * STYLES[number][1] + 1)]
        np.testing.assert_array_equal(seen[number][-1], member.curve)


@pytest.mark.parametrize(
    "backend", [ORACLE, pytest.param(GPU, marks=needs_triton)], ids=["threads", "stacked"]
)
def test_a_fit_that_the_callback_stopped_resumes(backend, tmp_path, eager_checkpoints):
    calls = []

    def stop(number, curve):
        calls.append((number, len(curve)))
        return calls[-1] == (1, 2)

    stopped = train(backend, checkpoint=Checkpoint(tmp_path / "file", "same"), callback=stop)
    assert calls[-1] == (1, 2)
    # On one thread, the last member had not begun.
    assert [len(member.curve) for member in stopped] == ([3, 2, 3] if backend is GPU else [4, 2])
    calls.clear()
    resumed = train(backend, checkpoint=Checkpoint(tmp_path / "file", "same"), callback=stop)
    assert (1, 3) in calls and (1, 2) not in calls
    compare = assert_close if backend is GPU else np.testing.assert_equal
    compare(results(resumed), results(train(ORACLE)))


def call(function, *handles, worker=None):
    """A cluster's `call`, on the spot."""
    future = Future()
    future.set_result(function(*(h.result() if isinstance(h, Future) else h for h in handles)))
    return future


def on_a_worker(index):
    free = SimpleQueue()
    free.put("only")
    return remote.WorkerRun(call, new_ensemble(ORACLE), index, free)


def averaged(index):
    tasks = remote.RoundTasks(new_ensemble(ORACLE), Blocks([20, 20], 2, in_rounds=True))
    return remote.AveragedRun(call, tasks, index, ["one", "other"], BLOCKS.__getitem__)


@pytest.mark.parametrize("start", [on_a_worker, averaged])
def test_members_on_a_cluster_report_stop_and_resume(start, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_SECONDS_BETWEEN_COPIES", -1)
    seen = []

    def fit(checkpoint, stop_at):
        def callback(number, curve):
            seen.append((number, len(curve)))
            return seen[-1] == stop_at

        options = FitOptions(range(3), math.inf, False, checkpoint, "cpu", callback)
        return train_members(start, 1, options, on_cluster=True)

    whole = fit(None, None)
    assert seen == [(n, count + 1) for n in range(3) for count in range(2 * STYLES[n][1])]
    if start is on_a_worker:
        np.testing.assert_equal(results(whole), results(train(ORACLE)))
    checkpoint = Checkpoint(tmp_path / "file", "same")
    stopped = fit(checkpoint, (1, 1))
    assert len(stopped) == 2 and stopped[1].curve[-1, 0] < whole[1].curve[-1, 0]
    seen.clear()
    np.testing.assert_equal(results(fit(checkpoint, None)), results(whole))
    assert seen[0] > (1, 1)
