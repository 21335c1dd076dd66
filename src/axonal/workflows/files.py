"""Checks of the files that a command is given."""

import errno
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from axonal.data.files.parquet import find_files
from axonal.models.base import imagenet
from axonal.models.base.persistence import load
from axonal.models.images.estimators import ImageClassifier, ImageModel
from axonal.models.tabular.model import TabularModel
from axonal.store.atomic import PathLike


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike]) -> None:
    """Before any work is done: each output can be written, and is no input and no other output."""
    taken = [file for each in inputs for file in _files_behind(Path(each))]
    for output in filter(None, outputs):
        path = Path(output)
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(
                f"Cannot write {output}: it is a folder, or its folder does not exist."
            )
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and os.path.samefile(path, other)
            ):
                raise ValueError(
                    f"The output {output} would overwrite {other}. Choose another name."
                )
        _check_writable(path)
        taken.append(path)


def _check_writable(path: Path) -> None:
    """On Windows, a file that another program has open cannot be replaced."""
    try:
        if path.is_file():
            path.open("rb+").close()
        if path.is_file() or not path.exists():
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ValueError(
            f"Cannot write {path}: {error.strerror}. If another program has it open, close that."
        ) from error


def protect_images(outputs: Sequence[PathLike | None], images: Iterable[str | None]) -> None:
    """Comparing with every image is slow, so it is done only if an output exists already."""
    if any(output and Path(output).exists() for output in outputs):
        check_outputs(outputs, filter(None, images))


@contextmanager
def writing_to_stdout() -> Iterator[None]:
    """Makes a closed pipe a `BrokenPipeError` on Windows too, where it is an invalid argument."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if error.errno == errno.EINVAL and error.filename is None:
            raise BrokenPipeError from error
        raise


def _files_behind(path: Path) -> list[Path]:
    try:
        return find_files(path)
    except FileNotFoundError:
        # The error comes later, from the code that opens the file.
        return [path]


def refuse_for_images(**options: object) -> None:
    """Raises if any of these options is set."""
    if given := [name.replace("_", "-") for name, value in options.items() if value]:
        raise ValueError(f"--{given[0]} is for tables, and not for images.")


def load_for_files(path: PathLike) -> TabularModel | ImageModel:
    """Loads a model, and refuses one that cannot read tables or images from files."""
    if imagenet.is_name(path):
        return ImageClassifier(pretrained=str(path)).fit()
    model = load(path)
    if not isinstance(model, TabularModel | ImageModel):
        raise ValueError(
            f"{path} holds an {type(model).__name__}, which takes a matrix and not a file. Open it "
            "in Python with axonal.load."
        )
    return model
