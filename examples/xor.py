"""No line separates XOR. A hidden layer does, whether it is wired by hand or trained."""

import matplotlib.pyplot as plt

from axonal import MLPClassifier, plots, theory

X, y = theory.boolean_inputs(2), [0, 1, 1, 0]

proof = theory.separability(X, y)
print(f"The point {proof.point} is an average of each class.")

wired = theory.threshold_network(y)
trained = MLPClassifier((4,), "tanh", solver="lbfgs", random_state=0).fit(X, y)
assert wired.score(X, y) == trained.score(X, y) == 1

figure, axes = plt.subplots(1, 3, figsize=(10, 3), width_ratios=(4, 3, 3), layout="constrained")
plots.network_diagram(wired, axes[0]).set_title("Two ANDs and an OR")
plots.decision_regions(wired, X, y, axes[1]).set_title("What they compute")
plots.decision_regions(trained, X, y, axes[2]).set_title("Four trained tanh units")
figure.savefig("xor.png")
