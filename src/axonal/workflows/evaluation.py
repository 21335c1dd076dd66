"""A saved model's scores on a labelled file."""

from collections.abc import Sequence
from pathlib import Path

from sklearn.base import is_classifier

from axonal.data.files.reading import open_table
from axonal.data.options import ReadOptions
from axonal.models.images.estimators import ImageModel
from axonal.store.atomic import PathLike
from axonal.workflows import files
from axonal.workflows.report import write_report
from axonal.workflows.results import Assessment, describe_model
from axonal.workflows.scores import score


def evaluate(
    model: PathLike,
    file: PathLike,
    target: Sequence[str] = (),
    reading: ReadOptions | None = None,
    report: PathLike | None = None,
) -> Assessment:
    """`target` is needed only if it has another name now, or the model was trained in Python."""
    files.check_outputs([report], [model, file])
    loaded = files.load_for_files(model)
    if isinstance(loaded, ImageModel):
        from axonal.workflows.images import evaluate_images

        files.refuse_for_images(target=target, report=report, **vars(reading or ReadOptions()))
        return evaluate_images(loaded, model, Path(file))
    origin, is_class = files.Origin.of(loaded), is_classifier(loaded)
    with open_table(file, reading or ReadOptions()) as source:
        kinds = files.match_file(loaded, source)
        names = [
            files.find_column(source.names, name, bool(target)) for name in target or origin.targets
        ]
        if len(names) != loaded.n_outputs_:
            raise ValueError(
                f"Name the model's {loaded.n_outputs_} target column(s) with --target."
            )
        kinds |= dict.fromkeys(names, "class" if is_class else "number")
        rows = files.split_targets(source.read(kinds, origin.spelling), names)
    result = describe_model(loaded, names)
    if is_class:
        rows = rows._replace(
            targets={n: files.class_names(y, result.classes[n]) for n, y in rows.targets.items()}
        )
    result.model, result.file, result.layout = str(model), str(file), source.source.description
    result.rows, result.empty_rows, result.unlabelled_rows = (
        rows.table.rows,
        source.empty_rows,
        rows.unlabelled,
    )
    result.scores = [{"rows": rows.table.rows, "targets": score(loaded, rows, rows)}]
    surprises = files.count_surprises(loaded, rows.table)
    for name, classes in result.classes.items():
        known = set(classes)
        surprises[name, "unseen"] = sum(value not in known for value in rows.targets[name].tolist())
    result.surprises, result.evidence = files.nested(+surprises), (loaded, rows)
    if report:
        write_report(result, report)
    return result
