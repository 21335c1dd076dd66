"""Digits that may lie anywhere in the picture: a convolutional network against a dense one."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from axonal import ImageClassifier, MLPClassifier, nn, plots

digits, random = load_digits(), np.random.default_rng(0)
images, y = np.zeros((len(digits.images), 14, 14), np.float32), digits.target
for image, digit in zip(images, digits.images, strict=True):
    top, left = random.integers(7, size=2)
    image[top : top + 8, left : left + 8] = digit / 16
rows, relu = images.reshape(len(images), -1), nn.Activation("relu")

dense = MLPClassifier(tol=0.01, learning_rate_init=0.01, random_state=0).fit(rows[:1400], y[:1400])
layers = [nn.Conv(16), relu, nn.MaxPool(), nn.Conv(32), relu, nn.GlobalPool("max")]
model = ImageClassifier(architecture=layers, augment=[], epochs=15).fit(images[:1400], y[:1400])
print(f"Dense: {dense.score(rows[1400:], y[1400:]):.0%} of new digits right")
print(f"Convolutional: {model.score(images[1400:], y[1400:]):.0%}")

figure = plt.figure(figsize=(8, 5.4), layout="constrained")
axes = figure.subplot_mosaic("NNN;IFM")
plots.network_diagram(model, axes["N"])
axes["I"].imshow(images[1400], cmap="gray_r")
axes["I"].set(title="A new image", xticks=[], yticks=[])
plots.filters(model, 0, axes["F"]).set_title("The first 16 filters")
plots.feature_maps(model, images[1400], 0, axes["M"]).set_title("Their feature maps")
figure.savefig("convolution.png")
