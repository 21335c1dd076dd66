"""An RBM learns features of handwritten digits without their labels, and draws new digits."""

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from axonal import RBM
from axonal.plots import generated_samples, reconstructions

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, random_state=0)
rbm = RBM(100, n_iter=100, random_state=0).fit(X_train)
linear = LogisticRegression(C=100, max_iter=1000).fit(rbm.transform(X_train), y_train)
print(f"A linear classifier on its features: {linear.score(rbm.transform(X_test), y_test):.1%}")
rise = rbm.free_energy(X_test[:, ::-1]) - rbm.free_energy(X_test)
print(f"Turning a digit upside down raises its free energy by {rise.mean():.1f}")

figure = Figure((10, 4), layout="constrained")
left, right = figure.subplots(1, 2)
generated_samples(rbm, axes=left)
reconstructions(rbm, X_test, 6, axes=right)
figure.savefig("rbm.png")
