"""Maps handwritten digits onto two grids, and marks each unit with the digit that it wins most."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from axonal import SelfOrganizingMap
from axonal.plots import u_matrix

X, y = load_digits(return_X_y=True)
maps = [
    SelfOrganizingMap((11, 7), topology="hexagonal", random_state=0),
    SelfOrganizingMap((12, 12), algorithm="online", max_iter=5, random_state=0),
]
figure = Figure((10, 5), layout="constrained")
for axes, som in zip(figure.subplots(1, 2), maps, strict=True):
    winners = som.fit_predict(X)
    print(
        f"{som.topology}, {som.algorithm}: quantisation error {som.quantization_error(X):.1f}, "
        f"topographic error {som.topographic_error(X):.1%}"
    )
    u_matrix(som, axes=axes)
    for unit in np.unique(winners):
        digit = np.bincount(y[winners == unit]).argmax()
        axes.text(*som.positions_[unit], digit, ha="center", va="center", color="darkorange")
figure.savefig("som.png")
