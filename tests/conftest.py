import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import Phase, settings

# The first example of a test may compile kernels.
# Shrinking would compile more, for minutes.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=12,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def same_global_seed():
    """A model with no `random_state` draws the same numbers whichever tests have run before."""
    np.random.seed(0)


@pytest.fixture
def eight_cores(monkeypatch):
    """The machine seems to have them, and no variable limits the threads."""
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(100, 108), raising=False)
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def eager_checkpoints(monkeypatch):
    """A clock by which writing takes no time and training takes long, so every state is written."""
    times = (now for now in itertools.count(step=100) for _ in range(2))
    monkeypatch.setattr(
        "axonal.training.checkpoint.time", SimpleNamespace(monotonic=times.__next__)
    )
