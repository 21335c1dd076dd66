"""A deep belief network: three RBMs in turn, then backpropagation. It also draws new digits."""

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from axonal import RBM, DeepBeliefNetwork
from axonal.plots import generated_samples

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, random_state=0)
rbm = RBM(n_iter=60, schedule="linear")
model = DeepBeliefNetwork((100, 100, 100), rbm=rbm, batch_size=32, tol=0.01, random_state=0)
model.fit(X_train, y_train)
print(f"{model.score(X_test, y_test):.1%} right after {model.n_iter_} epochs of backpropagation")

figure = Figure((4, 4), layout="constrained")
generated_samples(model, axes=figure.subplots())
figure.savefig("belief.png")
