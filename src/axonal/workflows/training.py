"""From a file to a saved model and an honest score."""

import re
from collections.abc import Sequence
from pathlib import Path

from axonal.data.files.reading import STANDARD_INPUT
from axonal.evaluation.labelled import LabelledTable
from axonal.models.base.persistence import save
from axonal.models.base.sklearn_private import check_parameters
from axonal.models.tabular.model import TabularModel
from axonal.models.tabular.regressor import TabularRegressor
from axonal.store.atomic import PathLike
from axonal.training.checkpoint import removing_checkpoints
from axonal.workflows.datasets import open_labelled, with_classes
from axonal.workflows.evaluation import open_for_model
from axonal.workflows.files import check_outputs, load_for_files, protect_images, refuse_for_images
from axonal.workflows.fitting import fit_and_score
from axonal.workflows.options import TrainOptions as TrainOptions
from axonal.workflows.report import write_report
from axonal.workflows.results import Assessment, describe_model
from axonal.workflows.templates import configured, template_for

# The options that are about the new rows or about this run. The others describe the model.
_FOR_UPDATES = {"start_from", "group", "time_column", "weight", "exposure", "offset", "censored"}
_FOR_UPDATES |= {"reading", "time_limit", "seed", "jobs", "device", "progress"}


@removing_checkpoints()
def train(
    file: PathLike,
    target: str | Sequence[str] = (),
    output: PathLike | None = None,
    options: TrainOptions | None = None,
    report: PathLike | None = None,
) -> Assessment:
    """Trains a model on all rows and saves it, with an estimate of how it will do on new rows.

    Parameters
    ----------
    file : str or path
        A table or, with no `target`, a folder with a sub-folder of images for each class.
    target : str or sequence of str
        The columns to predict, by name or by position from 1.
    output : str or path, optional
        By default the file's name with the ending `.axonal`, in the current folder.
    options : TrainOptions, optional
        The other options of the command.
    report : str or path, optional
        Where to write an HTML report.

    Returns
    -------
    Assessment
        The scores, and what was done with each column.
    """
    options, path = options or TrainOptions(), Path(file)
    targets = [target] if isinstance(target, str) else target
    if not (targets or options.start_from):
        if not path.is_dir() or any(path.glob("*.parquet")):
            raise ValueError(f"{file} is no folder of images. For a table, name its --target.")
        refuse_for_images(image=options.image, **options.given_for_tables())
        output = output or f"{path.resolve().name or 'model'}.axonal"
    elif (options.size or options.architecture or options.pretrained) and not options.image:
        raise ValueError(
            "--size, --architecture and --pretrained are for images: in a folder, with no "
            "--target, or in the column that --image names."
        )
    output = output or _default_output(path)
    outputs = [output, report, options.checkpoint]
    check_outputs(outputs, filter(None, [file, options.start_from]))
    check_parameters(configured(TabularRegressor(), options))
    if options.start_from:
        template, table = _to_update(options.start_from, path, targets, options)
        model, result = fit_and_score(template, table, options)
    else:
        with open_labelled(path, targets, options) as (table, counts):
            if table.roles.image:
                protect_images(outputs, table.sample.table.columns[table.roles.image])
            template, table = template_for(table, counts, options)
            model, result = fit_and_score(template, table, options, watch=bool(report))
    save(model, output)
    result.model = str(output)
    result.record_examples(str(file), table)
    if report:
        write_report(result, model, report)
    return result


def _to_update(
    start: PathLike, file: Path, targets: Sequence[str], options: TrainOptions
) -> tuple[TabularModel, LabelledTable]:
    """The saved model, and the new rows as it reads them."""
    for name, default in vars(TrainOptions()).items():
        if name not in _FOR_UPDATES and (getattr(options, name) or None) != (default or None):
            raise ValueError(f"--{name.replace('_', '-')} is for a new model, and not for --from.")
    if not isinstance(model := load_for_files(start), TabularModel):
        raise ValueError("--from takes a model of a table.")
    model.set_params(**options.shared_settings() | {"preset": model.preset})
    table = open_for_model(model, file, targets, options)
    return model, with_classes(table, describe_model(model, list(table.sample.targets)).classes)


def _default_output(file: Path) -> Path:
    """The file's name with the ending .axonal. A pattern gives its folder's name."""
    path = Path("model" if str(file) == STANDARD_INPUT else file).absolute()
    while not path.exists() and re.search(r"[*?\[]", str(path)):
        path = path.parent
    return Path(path.name.removesuffix(".gz") or "model").with_suffix(".axonal")
