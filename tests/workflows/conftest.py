import pytest

from axonal.workflows import assessing


@pytest.fixture
def without_folds(monkeypatch):
    """For tests of other things than the score, small tables are split once, as large ones are."""
    monkeypatch.setattr(assessing, "_SMALL_TABLE", 0)
    monkeypatch.setattr(assessing, "_SMALL_CLASS", 0)
