"""Photos as a table of paths, and the estimator for a table that has nothing else."""

import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from axonal.data.columns.encoding import Encoding
from axonal.data.columns.photos import with_full_paths
from axonal.data.datasets.dataset import Dataset
from axonal.data.files.header import Expected
from axonal.data.files.reading import open_table
from axonal.data.images.folders import Listing, folder_classes, list_images, printable_name
from axonal.data.images.pictures import SUFFIXES
from axonal.data.levels import as_texts
from axonal.data.options import ReadOptions
from axonal.data.origin import Origin
from axonal.data.preparing import Opened
from axonal.data.rows import Rows
from axonal.data.table import Table, missing_cells
from axonal.engine.buffers import Array
from axonal.evaluation.forecasts import FILE, image_column
from axonal.evaluation.labelled import LabelledTable, Roles
from axonal.models.base import imagenet
from axonal.models.base.sklearn_private import check_parameters
from axonal.models.images import inputs
from axonal.models.images.estimators import ImageClassifier, ImageModel, ImageRegressor
from axonal.models.images.model import CLASS
from axonal.models.images.recipe import PRESETS
from axonal.training.distributed.workers import LocalWorkers
from axonal.workflows.files import refuse_for_images
from axonal.workflows.options import TrainOptions

_SHARED_OPTIONS = ("task", "drop", "group", "time_column")


def open_folder(folder: Path) -> tuple[Opened, Roles]:
    """A row for each image, with the name of its sub-folder as its class."""
    listing = list_images(folder)
    rows = Rows(_table_of(FILE, listing), {CLASS: folder_classes(folder, listing.images)})
    dataset, origin = Dataset(LocalWorkers(1), rows), Origin([FILE, CLASS], {})
    return Opened(dataset, origin, _notes(listing), rows.table.rows), Roles(image=FILE)


def _table_of(column: str, listing: Listing) -> Table:
    return Table({column: np.array(list(map(str, listing.images)), object)}, len(listing.images))


def _notes(listing: Listing) -> list[str]:
    if not listing.strays:
        return []
    count, first = len(listing.strays), printable_name(listing.strays[0])
    return [f"Left out {count:,} files that are no images, such as {first}."]


class Photos(NamedTuple):
    """Images to predict. A row of a table may name none."""

    paths: Table
    copied: dict[str, Array]
    """The columns that go into the output."""
    notes: list[str]
    unit: str


def open_photos(model: ImageModel, path: Path, keep: Sequence[str], reading: ReadOptions) -> Photos:
    """Those of a folder, one image, or those that a table names."""
    column = image_column(model)
    if path.is_dir() or path.suffix.lower() in SUFFIXES:
        refuse_for_images(keep=keep, **vars(reading))
        listing = list_images(path) if path.is_dir() else Listing([path], [])
        root = path if path.is_dir() else path.parent
        names = [printable_name(each.relative_to(root).as_posix()) for each in listing.images]
        copied = {FILE: np.array(names, object)}
        return Photos(_table_of(column, listing), copied, _notes(listing), "images")
    with open_table(path, reading, Expected([column])) as file:
        found = file.find(column, by_position=False)
        names = list(dict.fromkeys([*map(file.find, keep), found]))
        file.load(names, names)
        cells = Table.join([piece.read() for piece, _ in file.slices(names, keep_empty=True)])
    copied = {name: as_texts(cells.columns[name]) for name in names}
    paths = with_full_paths(path, [column], Table({column: copied[found]}, cells.rows))
    return Photos(paths, copied, [], "rows")


def all_paths(table: LabelledTable) -> list[Path]:
    """The image of each row, for an estimator that can do with no gap."""
    if table.rows > table.sample.table.rows:
        raise ValueError("A table of images must fit in memory.")
    cells = table.sample.table.columns[str(table.roles.image)]
    if (gaps := missing_cells(cells)).any():
        row, column = gaps.argmax() + 1, table.roles.image
        raise ValueError(f"In row {row:,}, the column {column!r} holds no path to an image.")
    return list(map(Path, cells))


def with_copies_grouped(table: LabelledTable) -> LabelledTable:
    """Makes the files with the same content one group, so that they are held out together."""
    sums = np.array([zlib.crc32(path.read_bytes()) for path in all_paths(table)])
    dataset = table.opened.dataset.map(lambda rows: rows.with_metadata({"groups": sums}))
    return table._replace(opened=table.opened._replace(dataset=dataset))


def suits_image_estimator(table: LabelledTable, is_class: bool, options: TrainOptions) -> bool:
    """Other input columns, several class targets and most options for tables need a tabular one."""
    shared, roles = (*_SHARED_OPTIONS, *vars(options.reading)), table.roles
    cells = table.sample.table
    if any(value for name, value in options.given_for_tables().items() if name not in shared):
        return False
    others = {n: cells.columns[n] for n in table.inputs if n not in (roles.image, roles.time)}
    if others and Encoding.learn(cells._replace(columns=others)).needed:
        return False
    return not is_class or len(table.sample.targets) == 1


def image_estimator(table: LabelledTable, is_class: bool, options: TrainOptions) -> ImageModel:
    """It settles whether to start from pretrained weights, so that all fits agree."""
    kind = ImageClassifier if is_class else ImageRegressor
    model = kind(architecture=options.architecture, size=options.size, **options.shared_settings())
    check_parameters(model)
    source = None if options.pretrained in ("auto", "none") else options.pretrained
    is_open = not (options.pretrained == "none" or options.size or options.architecture)
    if source:
        _announce_download(source, options)
    elif is_open and inputs.are_photos(list(all_paths(table))):
        _announce_download(PRESETS[options.preset].weights, options)
        source = inputs.if_available(PRESETS[options.preset].weights)
    return model.set_params(pretrained=source or "none")


def image_features(column: str, options: TrainOptions) -> dict[str, str]:
    """The value of a tabular estimator's `image_features` for this column of photos."""
    if options.size or options.architecture or options.pretrained == "none":
        raise ValueError(
            "Beside other columns or options of tables, photos need a pretrained network, so "
            "--size, --architecture and --pretrained none do not apply."
        )
    is_named = options.pretrained not in (None, "auto")
    source = str(options.pretrained) if is_named else PRESETS[options.preset].weights
    _announce_download(source, options)
    return {column: source}


def _announce_download(source: str, options: TrainOptions) -> None:
    if options.progress and imagenet.needs_download(source):
        repository = imagenet.REPOSITORIES[source]
        print(f"Downloading {repository} from Hugging Face, this once.", file=sys.stderr)
