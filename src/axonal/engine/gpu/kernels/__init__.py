"""Triton kernels. The first axis of a launch counts blocks of work, and the second members."""
