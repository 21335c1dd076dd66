import itertools
from types import SimpleNamespace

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


@pytest.fixture
def eager_checkpoints(monkeypatch):
    """A clock by which writing takes no time and training takes long, so every state is written."""
    times = (now for now in itertools.count(step=100) for _ in range(2))
    monkeypatch.setattr(
        "axonal.training.checkpoint.time", SimpleNamespace(monotonic=times.__next__)
    )
