"""Buffers, ops and programs, and the two executors that run them."""
