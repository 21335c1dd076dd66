"""Buffers, ops and programs, and the executors that run them."""
