"""A Boltzmann machine learns handwritten digits, and anneals to fill in their lower halves."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from axonal import BoltzmannMachine
from axonal.plots import generated_samples, link_weights

X_train, X_test = train_test_split(load_digits().data > 7, random_state=0)
machine = BoltzmannMachine(24, n_iter=50, schedule="linear", random_state=0).fit(X_train)
halves = np.where(np.arange(64) < 32, X_test, np.nan)
annealed, usual = machine.anneal(halves), X_train.mean(axis=0) > 0.5
for name, guess in (("annealing", annealed), ("each pixel's usual value", usual)):
    print(f"Missing pixels right by {name}: {(guess == X_test)[:, 32:].mean():.1%}")

figure = Figure((10, 4), layout="constrained")
left, right = figure.subplots(1, 2)
generated_samples(machine, temperature=0.7, axes=left)
link_weights(machine, axes=right)
figure.savefig("boltzmann.png")
