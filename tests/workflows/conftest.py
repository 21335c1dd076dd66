import pytest

from axonal.evaluation import structure


@pytest.fixture
def without_folds(monkeypatch):
    """For tests of other things than the score, small tables are split once, as large ones are."""
    monkeypatch.setattr(structure, "SMALL_TABLE", 0)
    monkeypatch.setattr(structure, "_SMALL_CLASS", 0)
