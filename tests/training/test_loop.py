"""The loop and its callbacks, on a learner that only notes what it is asked to do."""

from types import SimpleNamespace

import numpy as np
import pytest

from axonal.training import callbacks
from axonal.training.callbacks import AfterEpoch, Checkpointing, Progress, TimeLimit
from axonal.training.checkpoint import Checkpoint
from axonal.training.loop import DivergenceError, InMemory, Loop
from axonal.training.rows import Examples

EXAMPLES = Examples(np.zeros((12, 1)), np.zeros((12, 1)))


class Notes:
    rate, batch_size = 2.0, 2

    def __init__(self):
        self.rows, self.rates = [], []

    def epoch(self, examples, order, threads, rate):
        self.rows.append(order.tolist())
        self.rates += list(rate)
        return float(len(self.rows))

    def state(self):
        return {"rows": list(self.rows), "rates": list(self.rates)}

    def restore(self, state):
        self.rows, self.rates = state["rows"], state["rates"]


def loop_of(*watchers, epochs=4):
    learner = InMemory(
        Notes(),
        EXAMPLES,
        shuffler=np.random.RandomState(0),
        schedule=lambda share: share,
        segments_per_epoch=3,
    )
    return Loop(learner, epochs, watchers, 3), learner.trainer


def test_each_epoch_has_every_row_once_and_the_schedule_spans_the_run():
    means, shown = [], []
    loop, notes = loop_of(AfterEpoch(lambda loop: means.append(loop.loss)), Progress(shown.append))
    loop.run()
    epochs = np.reshape(notes.rows, (4, 12))
    assert (np.sort(epochs) == np.arange(12)).all() and len(np.unique(epochs, axis=0)) == 4
    assert notes.rates == pytest.approx(2 * (np.arange(24) + 0.5) / 24)
    assert means == [2, 5, 8, 11] and sum(shown) == pytest.approx(1)


def test_a_callback_stops_the_run():
    loop, notes = loop_of(AfterEpoch(lambda loop: loop.epoch == 2))
    loop.run()
    assert len(notes.rows) == 6


def test_a_time_limit_hurries_the_schedule_to_its_end(monkeypatch):
    loop, notes = loop_of(TimeLimit(5.0))
    clock = SimpleNamespace(monotonic=lambda: float(len(notes.rows)))
    monkeypatch.setattr(callbacks, "time", clock)
    loop.run()
    assert len(notes.rows) == 5 and loop.share_done == pytest.approx(1)
    resumed, _ = loop_of()
    resumed.restore(loop.state())
    assert resumed.next_segment() is None


def test_a_run_resumes_where_its_checkpoint_left_off(tmp_path):
    whole, expected = loop_of()
    whole.run()
    checkpoint = Checkpoint(tmp_path / "file", "run")
    for _ in zip(range(7), loop_of(Checkpointing(checkpoint, 0))[0], strict=False):
        pass
    loop, notes = loop_of(Checkpointing(checkpoint, 0))
    assert len(list(loop)) == 5
    assert notes.state() == expected.state()


def test_a_loss_that_is_not_finite_is_a_divergence():
    loop, _ = loop_of()
    with pytest.raises(DivergenceError, match="epoch 1"):
        loop.end_segment(loop.next_segment(), np.inf)
