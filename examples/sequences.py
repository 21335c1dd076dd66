"""A recurrent network reads digits row by row, and another counts along a sequence."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from axonal import SequenceClassifier, SequenceRegressor, plots

images, y = load_digits().images, load_digits().target
reader = SequenceClassifier(epochs=20).fit(images[:1400], y[:1400])
print(f"Digits read row by row: {reader.score(images[1400:], y[1400:]):.1%}")

steps = np.random.default_rng(0).choice([-1.0, 1.0], (500, 20))
counter = SequenceRegressor(cell="elman", units=16, per_step=True, epochs=40)
counter.fit(steps[1:], steps[1:].cumsum(axis=1))

figure = Figure((9, 3.5), layout="constrained")
left, right = figure.subplots(1, 2)
plots.learning_curves(reader, axes=left)
right.plot(steps[0].cumsum(), "o", label="running sum")
right.plot(counter.predict(steps[:1])[0], label="Elman network")
right.legend()
figure.savefig("sequences.png")
