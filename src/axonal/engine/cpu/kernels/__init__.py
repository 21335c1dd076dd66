"""The kernels of the ops."""
