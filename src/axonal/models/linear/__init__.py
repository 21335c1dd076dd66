"""Networks with one layer of weights, and their solvers."""
