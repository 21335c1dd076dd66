"""Weights as images: ink on orange pixels excites a unit, and ink on blue ones holds it back."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from axonal import MLPClassifier, plots

X, y = load_digits(return_X_y=True)

figure, panels = plt.subplots(1, 2, figsize=(9, 2.2), layout="constrained")
for axes, hidden, name in zip(panels, [(), (10,)], ["Outputs 0 to 9", "Hidden units"], strict=True):
    model = MLPClassifier(hidden, "tanh", solver="lbfgs", alpha=30, max_iter=1000, random_state=0)
    model.fit(X / 16, y)
    print(f"{name}: {model.score(X / 16, y):.0%} right")
    plots.weight_images(model, axes=axes, columns=5).set_title(name)
figure.savefig("first_layer.png")
