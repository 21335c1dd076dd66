"""Holds NumPy's matrix products to one thread, so that their bits do not depend on the cores."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """Small products are also faster that way."""
    return _controller().limit(limits=1, user_api="blas")
