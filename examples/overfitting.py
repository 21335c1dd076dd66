"""A wide network on few noisy points learns the noise, unless large weights are penalised."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from axonal import MLPClassifier, plots

X, y = make_moons(100, noise=0.3, random_state=1)
X_new, y_new = make_moons(5000, noise=0.3, random_state=2)

figure, panels = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
scores = []
for axes, alpha in zip(panels, (0, 0.1, 10), strict=True):
    model = MLPClassifier((50,), "tanh", solver="lbfgs", alpha=alpha, max_iter=400, random_state=0)
    seen, unseen = model.fit(X, y).score(X, y), model.score(X_new, y_new)
    scores.append(unseen)
    print(title := f"alpha={alpha}\ntraining {seen:.0%}, new points {unseen:.0%}")
    plots.decision_regions(model, X, y, axes).set_title(title)
assert scores[0] < scores[1] > scores[2]
figure.savefig("overfitting.png")
