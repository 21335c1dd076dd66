"""Figures. Each function draws on the Matplotlib axes that it is given, and returns them."""

import lazy_loader

# The names in `__init__.pyi` are loaded on first use, so that one figure does not import the models
# of all the others.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
