"""The training loss falls for ever. The loss on held-out rows says when to stop."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from axonal import MLPClassifier, plots

warnings.simplefilter("ignore", ConvergenceWarning)  # The runs have a fixed length.

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16 - 0.3, y, train_size=900, random_state=0)
random = np.random.default_rng(0)
y = np.where(random.random(len(y)) < 0.3, random.integers(10, size=len(y)), y)  # Spoilt labels.
rows = {"X": X[:600], "y": y[:600], "X_val": X[600:], "y_val": y[600:]}

scores = []


def note_score(model):
    scores.append(model.score(X_test, y_test))


settings = {"hidden_layer_sizes": 64, "learning_rate_init": 0.01, "random_state": 0}
endless = MLPClassifier(max_iter=150, callback=note_score, **settings).fit(**rows)
stopped = MLPClassifier(early_stopping=True, **settings).fit(**rows)
kept, score = np.argmax(stopped.validation_scores_) + 1, stopped.score(X_test, y_test)
print(f"Stopping early gets {score:.0%} of new digits right, and going on {scores[-1]:.0%}.")
assert score > scores[-1] + 0.05

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
plots.learning_curves(endless, left)
right.plot(range(1, len(scores) + 1), scores, color="0.3")
right.plot(kept, score, "o", color="C1", label="kept by early_stopping")
right.set(xlabel="epoch", ylabel="accuracy on new digits", ylim=(0.6, 1))
right.legend(frameon=False)
figure.savefig("when_to_stop.png")
