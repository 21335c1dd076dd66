"""What `trace` gives: every number of a step, as a table for the terminal and for a notebook."""

import html
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from axonal.engine.buffers import Array

SYMBOLS = {"weights": "W", "bias": "b"}
_IN_ASCII = str.maketrans(
    {"ŷ": "y^", "δ": "delta", "Δ": "d", "∂": "d", "η": "eta", "Σ": "sum", "ᵀ": "^T", "²": "^2"}
    | {"½": "1/2", "←": "<-", "→": "->", "≤": "<=", "…": "...", "⋮": ":"}
)


@dataclass(frozen=True, eq=False)
class LayerTrace:
    """`s`, `output` (ŷ) and `delta` have a row for each example. The dicts go by parameter name.

    `gradients` and `output_gradient` are the slopes of the summed loss in the parameters and in ŷ.
    A rule that takes several steps has the weights after each of them in `path`.
    """

    name: str
    s: Array
    output: Array
    delta: Array
    weights: dict[str, Array]
    changes: dict[str, Array]
    gradients: dict[str, Array]
    output_gradient: Array | None = None
    path: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    x: Array
    loss: float
    layers: list[LayerTrace]
    conventions: dict[str, str]

    def _sections(self) -> list[tuple[str, dict[str, Array]]]:
        sections = [("Input", {"x": self.x})]
        for number, layer in enumerate(self.layers, 1):
            weights, changes = (
                {prefix + SYMBOLS.get(name, name): matrix for name, matrix in matrices.items()}
                for prefix, matrices in (("", layer.weights), ("Δ", layer.changes))
            )
            passes = {"s": layer.s, "ŷ": layer.output, "δ": layer.delta}
            sections.append((f"Layer {number}: {layer.name}", weights | passes | changes))
            if layer.path:
                path = {SYMBOLS[n]: each.reshape(len(each), -1) for n, each in layer.path.items()}
                sections.append(("The weights after each step", path))
        return [*sections, ("Loss", {"E": np.array([[self.loss]])})]

    def __repr__(self) -> str:
        text = self._text({})
        try:
            text.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
        except UnicodeEncodeError:  # Windows writes into files and pipes in a code page.
            return self._text(_IN_ASCII)
        return text

    def _text(self, spelling: Mapping[int, str]) -> str:
        lines = [f"{name:<9}{text}" for name, text in self.conventions.items()]
        for title, sections in self._sections():
            lines += "", title
            matrices = {name.translate(spelling): matrix for name, matrix in sections.items()}
            width = max(2, *map(len, matrices))
            for name, matrix in matrices.items():
                for index, row in enumerate(cells(matrix)):
                    numbers = "".join(f"{cell:>13}" for cell in row)
                    lines.append(f"  {'' if index else name:<{width}}{numbers}")
        return "\n".join(lines).translate(spelling)

    def _repr_html_(self) -> str:
        def row(heading: str, texts: Sequence[str], span: int = 1) -> str:
            left = 'style="text-align:left"'
            start = f"<td colspan={span} {left}>" if span > 1 else "<td>"
            data = "".join(f"{start}{html.escape(cell)}</td>" for cell in texts)
            return f"<tr><th {left}>{html.escape(heading)}</th>{data}</tr>"

        notes = "".join(row(name, [text], 2) for name, text in self.conventions.items())
        rows = []
        for title, matrices in self._sections():
            rows.append(
                f'<tr><th colspan=99 style="text-align:left">{html.escape(title)}</th></tr>'
            )
            for name, matrix in matrices.items():
                rows += [row("" if i else name, line) for i, line in enumerate(cells(matrix))]
        return f"<table>{notes}</table><table>{''.join(rows)}</table>"


def cells(matrix: Array, most: int = 7, digits: int = 6) -> list[list[str]]:
    """The top left corner of a large matrix stands for it."""
    more = ["…"] if matrix.shape[1] > most else []
    rows = [[f"{value + 0.0:.{digits}g}" for value in row[:most]] + more for row in matrix[:most]]
    return [*rows, ["⋮"]] if len(matrix) > most else rows
