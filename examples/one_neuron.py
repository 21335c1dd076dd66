"""One neuron learns a line between two clouds, in no more updates than the theorem allows."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

from axonal import Perceptron, plots, theory

X, y = make_blobs(80, centers=[(1, 3), (3.5, 1)], cluster_std=0.65, random_state=4)

neuron = Perceptron(tol=None, random_state=0).fit(X, y)
widest = theory.separability(X, y)
print(f"The neuron made {neuron.n_updates_} updates. The bound is {widest.mistake_bound:.0f}.")
assert neuron.score(X, y) == 1
assert neuron.n_updates_ <= widest.mistake_bound

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
plots.decision_regions(neuron, X, y, left).set_title(f"After {neuron.n_updates_} updates")
plots.decision_regions(widest.model, X, y, right).set_title(f"Widest margin: {widest.margin:.2f}")
figure.savefig("one_neuron.png")
