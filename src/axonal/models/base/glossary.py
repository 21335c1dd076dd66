"""The text of the parameters and attributes that mean the same in several families.

An estimator's or a method's own docstring has the last word, and then those of its base classes.

Parameters
----------
X : array-like of shape (rows, features)
    The inputs.
y : array-like of shape (rows,) or (rows, outputs)
    The targets. A model that learns without targets ignores them.
sample_weight : array-like of shape (rows,), optional
    How much each row counts. By default all count the same.
X_val : array-like, optional
    Inputs like `X`, which are not trained on but scored after each epoch.
y_val : array-like, optional
    The targets of `X_val`.
classes : array-like, optional
    Every class that will ever appear. The first call needs them.
n_samples : int
    How many to draw.
n_steps : int
    The Gibbs steps, or sweeps over all units, that each chain takes.
class_weight
    A factor on the rows of each class. "balanced" makes all classes count the same.
device
    Where training runs. "cuda" needs the `gpu` extra. Large predictions then use it too.
dropout
    The share of each hidden layer's outputs that is zeroed in a training step.
executor
    "cpu" runs compiled kernels. "array" runs the same program on plain NumPy, slowly.
fit_intercept
    Whether each unit has a bias.
input_dropout
    The share of the inputs that is zeroed in a training step.
hidden_layer_sizes
    The number of units in each hidden layer.
activation
    What each hidden unit applies to its summed input.
n_jobs
    The most threads. None is every core that the process may use, and -2 all but one. It never
    changes a result.
precision
    The type to compute in. With None, float32 input is learnt in float32 and any other in
    float64. "bfloat16" rounds the sides of large products where the CPU can, and is otherwise
    float32.
random_state : int, RandomState or None
    The seed of all that is random. The same number gives the same result.
shuffle
    Whether each epoch takes the rows in a new order.
verbose
    Whether to print a line after each epoch.
warm_start
    Whether `fit` goes on from the present weights.

Attributes
----------
classes_ : ndarray
    The labels, sorted.
multilabel_ : bool
    Whether `y` had a column of 0 and 1 for each label.
n_outputs_ : int
    The number of columns of the targets, as the network learns them.
optimizer_ : Optimizer
    The update rule and its moments, from which `partial_fit` goes on.
t_ : int
    The number of rows that training has presented.
"""

from axonal.docstrings import entries

PARAMETERS, ATTRIBUTES = entries(__doc__, "Parameters"), entries(__doc__, "Attributes")
