"""From a file to a saved model and an honest score."""

import re
from collections.abc import Sequence
from pathlib import Path

from axonal.data.files.reading import STANDARD_INPUT
from axonal.models.base.persistence import save
from axonal.models.base.sklearn_private import check_parameters
from axonal.models.tabular.regressor import TabularRegressor
from axonal.store.atomic import PathLike
from axonal.training.checkpoint import removing_checkpoints
from axonal.workflows.datasets import open_labelled
from axonal.workflows.files import check_outputs, protect_images, refuse_for_images
from axonal.workflows.fitting import fit_and_score
from axonal.workflows.options import TrainOptions as TrainOptions
from axonal.workflows.report import write_report
from axonal.workflows.results import Assessment
from axonal.workflows.templates import configured, template_for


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
    if not targets:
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
    check_outputs(outputs, [file])
    check_parameters(configured(TabularRegressor(), options))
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


def _default_output(file: Path) -> Path:
    """The file's name with the ending .axonal. A pattern gives its folder's name."""
    path = Path("model" if str(file) == STANDARD_INPUT else file).absolute()
    while not path.exists() and re.search(r"[*?\[]", str(path)):
        path = path.parent
    return Path(path.name.removesuffix(".gz") or "model").with_suffix(".axonal")
