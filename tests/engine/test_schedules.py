"""Schedules for many threads. Few cores rarely show a race, so the tasks also run backwards."""

import numpy as np
import pytest
from support import (
    ARCHITECTURES,
    GRID_ARCHITECTURES,
    ON_SEQUENCES,
    grid_examples,
    new_network,
    new_trainer,
    on_grid,
    random_examples,
)

from axonal import nn
from axonal.engine.cpu.planning.cutting import ranges
from axonal.engine.cpu.planning.schedule import Schedule
from axonal.engine.cpu.runtime.loading import LoadedSchedule
from axonal.engine.cpu.runtime.threads import ThreadTuner
from axonal.formulas.updates import Adam, Muon
from axonal.training.backend import Backend

THREADS = (3, 7, 16)


def backwards(phases):
    return [[[task for share in shares for task in share][::-1]] for shares in phases]


def bits_after_training(layers, examples, batch, bfloat16, rule, threads, real):
    network = new_network(layers, examples.inputs.shape[1], np.float32)
    trainer = new_trainer(network, examples, batch, Backend(bfloat16=bfloat16), rule, l2=0.1)
    executor, plan = trainer.executor, trainer.executor.plan
    schedule = plan.schedule(threads)
    if real:
        executor.thread_choices = lambda *_: [threads]
    else:
        reordered = backwards(schedule.opening), backwards(schedule.phases)
        reordered = Schedule(*reordered, plan.layout, schedule.records)
        executor.loaded.schedules[1] = LoadedSchedule(reordered, executor.loaded.addresses)
    loss = trainer.epoch(examples, threads=threads if real else 1, rate=0.001)
    return loss, [weights.tobytes() for weights in network.weights]


def assert_same_bits(layers, examples, batch, bfloat16, rule):
    job = layers, examples, batch, bfloat16, rule
    expected = bits_after_training(*job, 1, real=True)
    assert np.isfinite(expected[0])
    for threads in THREADS:
        for real in (False, True):
            assert bits_after_training(*job, threads, real) == expected, (threads, real)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(
    ("name", "batch"),
    [("dropout", 5), ("dropout", 200), ("shared", 64), ("concatenate", 130), ("residual", 1500)],
)
def test_dense_networks_get_the_same_bits(name, batch, bfloat16):
    examples = random_examples(2 * batch + 37, 301, 3, np.float32)
    layers = [*ARCHITECTURES[name](499, 400), nn.Dense(3)]
    assert_same_bits(layers, examples, batch, bfloat16, Adam())


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("name", ["max_pool", "batch_norm", "residual", "gru"])
def test_images_and_sequences_get_the_same_bits(name, bfloat16):
    grid = (6, 1 if name in ON_SEQUENCES else 5)
    layers = on_grid(grid, GRID_ARCHITECTURES[name](70))
    rule = Muon() if name == "batch_norm" else Adam()
    assert_same_bits(layers, grid_examples(290, grid, 18, np.float32), 128, bfloat16, rule)


@pytest.mark.parametrize("threads", [6, 12, 16, 64])
def test_a_wide_network_keeps_every_thread_busy(threads):
    layers = [nn.Dense(1024), nn.Activation("relu"), nn.Dense(1024), nn.Dense(3)]
    examples = random_examples(128, 784, 3, np.float32)
    plan = new_trainer(new_network(layers, 784, np.float32), examples, 128).executor.plan
    longest = sum(
        max(sum(task.cost for task in share) for share in shares)
        for shares in plan.schedule(threads).phases
    )
    assert plan.pass_cost / threads / longest > (0.85 if threads < 64 else 0.7)


@pytest.mark.parametrize("size", [1, 7, 26, 256, 1001])
@pytest.mark.parametrize("count", [0.3, 2, 5, 100])
def test_ranges_cover_a_size_once(size, count):
    found = ranges(size, count, 8)
    assert [number for part in found for number in part] == list(range(size))
    assert all(len(part) and part.start % 8 == 0 for part in found)
    assert len(found) <= max(1, count)


def test_the_tuner_finds_the_fastest_count_and_follows_a_change():
    tuner, choices = ThreadTuner(), [16, 8, 4, 2, 1]
    for best in (4, 16, 1):
        used = []
        for _ in range(1500):
            used.append(threads := tuner.choose(choices))
            tuner.record(threads, 1 + abs(np.log2(threads / best)))
        assert used[-500:].count(best) > 470
