"""From a model file to an ONNX file."""

from axonal.models.base.persistence import load
from axonal.store.atomic import PathLike
from axonal.workflows.files import check_outputs


def export(model: PathLike, output: PathLike) -> None:
    from axonal.export.onnx_file import to_onnx

    check_outputs([output], [model])
    to_onnx(load(model), output)
