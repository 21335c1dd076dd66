"""Neural networks for tables, photos and sequences, behind scikit-learn's interface."""

import lazy_loader

# The names in `__init__.pyi` are loaded on first use, so that the command line starts without Numba
# and scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("to_onnx")  # It needs an extra.
