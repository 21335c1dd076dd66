import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from support import ARCHITECTURES, new_network, new_trainer, random_examples, run_python

from axonal import MLPClassifier, nn
from axonal.formulas.updates import Adam
from axonal.training.backend import thread_count

X = np.random.default_rng(0).standard_normal((2000, 100)).astype(np.float32)
Y = X[:, :3].argmax(1)


def losses(n_jobs=2):
    model = MLPClassifier((256, 256), max_iter=2, dropout=0.1, random_state=0, n_jobs=n_jobs)
    return model.fit(X, Y).loss_curve_


def test_a_large_network_takes_the_threads_that_it_is_offered():
    examples = random_examples(2000, 300, 3, np.float32)
    network = new_network([*ARCHITECTURES["dropout"](500, 400), nn.Dense(3)], 300, np.float32)
    executor = new_trainer(network, examples, 128, rule=Adam()).executor
    assert [executor.thread_choices(threads, 15)[0] for threads in (1, 2, 7, 16)] == [1, 2, 7, 16]


def test_a_small_network_switches_threads_with_the_same_bits():
    models = [MLPClassifier(max_iter=60, tol=0, random_state=0, n_jobs=n).fit(X, Y) for n in (1, 2)]
    assert models[0].loss_curve_ == models[1].loss_curve_


def test_fits_and_predictions_from_several_threads_at_once():
    model = MLPClassifier(max_iter=2).fit(X, Y)
    slices = [X[n : n + 1 + n % 5] for n in range(400)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(losses, [2] * 4)) == [losses(1)] * 4
        for rows, result in zip(slices, pool.map(model.predict_proba, slices), strict=True):
            np.testing.assert_array_equal(result, model.predict_proba(rows))


def test_under_joblib():
    model = MLPClassifier(max_iter=3, random_state=0)
    assert (cross_val_score(model, X, Y, n_jobs=2) == cross_val_score(model, X, Y)).all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_training_goes_on_after_a_fork():
    run_python("""
        import os, numpy as np, axonal
        X = np.random.default_rng(0).standard_normal((2000, 100))
        model = axonal.MLPRegressor(hidden_layer_sizes=(256, 256), random_state=0)
        model.partial_fit(X, X[:, 0])
        reader, writer = os.pipe()
        child = os.fork()
        loss = repr(model.partial_fit(X, X[:, 0]).loss_).encode()
        if not child:
            os.write(writer, loss)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0 and os.read(reader, 99) == loss
    """)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
def test_thread_counts_respect_limits(eight_cores, monkeypatch):
    assert [thread_count(n) for n in (None, -1, -2, 3, 99)] == [8, 8, 7, 3, 8]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [thread_count(n) for n in (None, -1, 3)] == [2, 2, 3]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_thread_counts_respect_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert thread_count(None) == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
def test_ctrl_c_ends_a_fit_inside_an_epoch():
    inputs, y = np.broadcast_to(X[:1], (2_000_000, 100)), np.arange(2_000_000) % 3
    model = MLPClassifier((1000, 1000), max_iter=1).fit(X[:400], Y[:400])

    def interrupt(*_):
        """Only once the epoch has begun, however long a busy machine takes to check the rows."""
        if vars(model).get("loss_curve_") == []:
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.2)

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    try:
        with pytest.warns(UserWarning, match="interrupted"):
            model.fit(inputs, y)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert model.n_iter_ == 0 and np.isfinite(model.predict_proba(X)).all()
