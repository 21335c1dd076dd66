"""The narrowest network for XOR often gets stuck. A few spare units cure that."""

import warnings

import matplotlib.pyplot as plt
from sklearn.exceptions import ConvergenceWarning

from axonal import MLPClassifier, theory

warnings.simplefilter("ignore", ConvergenceWarning)  # The runs have a fixed length.

X, y = theory.boolean_inputs(2), [0, 1, 1, 0]
settings = {"solver": "sgd", "learning_rate_init": 0.3, "max_iter": 200, "n_iter_no_change": 200}

figure, panels = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
solved = {}
for axes, units in zip(panels, (2, 8), strict=True):
    runs = [MLPClassifier(units, "tanh", random_state=n, **settings).fit(X, y) for n in range(20)]
    for run in runs:
        axes.semilogy(run.loss_curve_, color="C0" if run.score(X, y) == 1 else "C1", lw=1)
    solved[units] = sum(run.score(X, y) == 1 for run in runs)
    axes.set(title=f"{units} hidden units: {solved[units]} of 20 starts solve it", xlabel="epoch")
    print(axes.get_title())
assert solved[2] < solved[8]
panels[0].set_ylabel("loss")
figure.savefig("local_minima.png")
