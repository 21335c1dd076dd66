"""The usual activations of hidden units, each with the slope that backpropagation uses."""

import matplotlib.pyplot as plt

from axonal import plots

figure, panels = plt.subplots(1, 3, figsize=(9, 2.6), sharey=True, layout="constrained")
for axes, name in zip(panels, ["logistic", "tanh", "relu"], strict=True):
    plots.activations(name, axes).set_ylim(-1.2, 2.2)
figure.savefig("activations.png")
