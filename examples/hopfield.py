"""Stores ten digits in a Hopfield network, and recalls them with a tenth of their pixels wrong."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from axonal import HopfieldNetwork
from axonal.plots import recall

digits = load_digits().data[:10] > 7
probes = digits ^ (np.random.default_rng(0).random(digits.shape) < 0.1)

# Digits are much alike, which defeats Hebb's rule and not the pseudo-inverse.
figure = Figure((8, 6), layout="constrained")
for axes, rule in zip(figure.subplots(3), ("hebbian", "storkey", "pseudo_inverse"), strict=True):
    network = HopfieldNetwork(rule, random_state=0).fit(digits)
    exact = (network.recall(probes) == digits).all(axis=1).sum()
    print(f"{rule}: {exact} of {len(digits)} recalled exactly")
    recall(network, probes, axes=axes).set_title(rule)
figure.savefig("hopfield.png")
