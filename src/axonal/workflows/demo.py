"""A first run that needs no file."""

from sklearn.datasets import load_digits

from axonal.data.opening import open_dataset
from axonal.data.options import ReadOptions
from axonal.evaluation.labelled import Roles
from axonal.training.backend import thread_count
from axonal.training.distributed.workers import LocalWorkers
from axonal.workflows.datasets import labelled
from axonal.workflows.fitting import fit_and_score
from axonal.workflows.options import TrainOptions
from axonal.workflows.results import Assessment
from axonal.workflows.templates import template_for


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
    options = TrainOptions(preset="fast", progress=progress)
    workers = LocalWorkers(thread_count(None))
    X, y = load_digits(return_X_y=True)
    with open_dataset(X, y, ReadOptions(), workers) as opened:
        dataset = opened.dataset.map(lambda rows: rows._replace(targets={"digit": rows.y}))
        table, counts = labelled(opened._replace(dataset=dataset), Roles())
        _, result = fit_and_score(*template_for(table, counts, options), options)
    result.record_examples("scikit-learn's digits", table)
    result.layout, result.columns = "8x8 images", {}
    return result
