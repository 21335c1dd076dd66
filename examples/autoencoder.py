"""A denoising autoencoder packs digits into 8 numbers, cleans them, and spots strange ones."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

from axonal import Autoencoder
from axonal.plots import reconstructions

X_train, X_test = train_test_split(load_digits().data / 16, random_state=0)
model = Autoencoder(8, (128, 64), input_noise=0.15, batch_size=32, tol=0.005, random_state=0)
for coder in (PCA(8), model):
    rebuilt = coder.fit(X_train).inverse_transform(coder.transform(X_test))
    print(f"{type(coder).__name__}: squared error {np.mean((rebuilt - X_test) ** 2):.4f}")

limit = np.quantile(model.reconstruction_error(X_test), 0.95)
sideways = X_test.reshape(-1, 8, 8).transpose(0, 2, 1).reshape(-1, 64)
caught = np.mean(model.reconstruction_error(sideways) > limit)
print(f"A limit that flags 5% of digits flags {caught:.0%} of digits on their side")

noisy = X_test + np.random.default_rng(0).normal(0, 0.15, X_test.shape)
figure = Figure((8, 2.2), layout="constrained")
reconstructions(model, noisy, axes=figure.subplots())
figure.savefig("autoencoder.png")
