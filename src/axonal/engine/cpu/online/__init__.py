"""Kernels of the learners that go one row at a time."""
