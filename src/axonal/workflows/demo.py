"""A first run that needs no file."""

from sklearn.datasets import load_digits

from axonal.data.dataset import Dataset
from axonal.data.options import ReadOptions
from axonal.data.preparing import prepare
from axonal.data.rows import Rows
from axonal.data.table import Table
from axonal.training.backend import thread_count
from axonal.training.distributed.workers import LocalWorkers
from axonal.workflows.assessing import fit_and_score
from axonal.workflows.datasets import Roles, TrainingTable
from axonal.workflows.options import TrainOptions
from axonal.workflows.results import Assessment


def demo(progress: bool = False) -> Assessment:
    """Trains on the handwritten digits that come with scikit-learn, and saves nothing.

    Parameters
    ----------
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    Assessment
        The scores on held-out rows.
    """
    digits = load_digits()
    table = Table(dict(zip(digits.feature_names, digits.data.T, strict=True)), len(digits.data))
    rows = Rows(table, {"digit": digits.target})
    dataset = prepare(Dataset(LocalWorkers(thread_count(None)), rows), ReadOptions()).dataset
    options = TrainOptions(preset="fast", progress=progress)
    _, result = fit_and_score(TrainingTable(dataset, Roles(), ["digit"]), options)
    result.file, result.layout, result.columns = "scikit-learn's digits", "8x8 images", {}
    return result
