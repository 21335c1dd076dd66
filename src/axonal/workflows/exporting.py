"""From a model file to an ONNX file."""

from axonal.models.base.persistence import load
from axonal.store.atomic import PathLike
from axonal.workflows.files import check_outputs


def export(model: PathLike, output: PathLike) -> None:
    """Writes a saved model as ONNX, with the encoding of its columns inside.

    Parameters
    ----------
    model : str or path
        The model's file.
    output : str or path
        The ONNX file to write.
    """
    from axonal.export.onnx_file import to_onnx

    check_outputs([output], [model])
    to_onnx(load(model), output)
