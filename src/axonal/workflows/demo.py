"""A first run that needs no file."""

from sklearn.datasets import load_digits

from axonal.data.table import Table
from axonal.training.backend import thread_count
from axonal.training.distributed.workers import LocalWorkers
from axonal.workflows.datasets import Roles, WholeDataset
from axonal.workflows.files import Labelled
from axonal.workflows.results import Assessment
from axonal.workflows.training import TrainOptions, fit_and_score


def demo(progress: bool = False) -> Assessment:
    """Trains on the handwritten digits that come with scikit-learn, and saves nothing."""
    digits = load_digits()
    table = Table(
        dict(zip(digits.feature_names, digits.data.T, strict=True)), len(digits.data), True
    )
    rows = Labelled(table, {"digit": digits.target.astype(float)})
    dataset = WholeDataset(LocalWorkers(thread_count(None)), rows, Roles())
    _, result = fit_and_score(dataset, TrainOptions(preset="fast", progress=progress))
    result.file, result.layout, result.columns = "scikit-learn's digits", "8x8 images", {}
    return result
