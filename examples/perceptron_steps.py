"""The perceptron's line moves after each mistake, until it separates the two classes."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from axonal import Perceptron, plots

X, y = make_blobs(30, centers=[(0, 0.3), (1.6, 1.3)], cluster_std=0.45, random_state=4)
neuron = Perceptron(history="step", tol=None).fit(X, y)
print(f"Mistakes in each epoch: {neuron.mistakes_}")
assert neuron.mistakes_[-1] == 0

figure, (left, right) = plt.subplots(
    1, 2, figsize=(8, 3.2), width_ratios=(3, 2), layout="constrained"
)
plots.boundary_history(neuron, X, y, left).set_title("The line, from light to dark")
epochs = np.arange(1, neuron.n_iter_ + 1)
right.bar(epochs, neuron.mistakes_)
right.set(title="Mistakes", xlabel="epoch", xticks=epochs)
figure.savefig("perceptron_steps.png")
