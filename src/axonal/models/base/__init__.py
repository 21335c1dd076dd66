"""The parts of which every estimator is built."""
