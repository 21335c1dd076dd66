"""Figures. Each function draws on the Matplotlib axes that it is given, and returns them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from axonal.plots.backpropagation import activations as activations
    from axonal.plots.backpropagation import computational_graph as computational_graph
    from axonal.plots.curves import learning_curves as learning_curves
    from axonal.plots.descent import boundary_history as boundary_history
    from axonal.plots.descent import error_surface as error_surface
    from axonal.plots.diagram import network_diagram as network_diagram
    from axonal.plots.generative import generated_samples as generated_samples
    from axonal.plots.generative import link_weights as link_weights
    from axonal.plots.generative import reconstructions as reconstructions
    from axonal.plots.images import feature_maps as feature_maps
    from axonal.plots.images import filters as filters
    from axonal.plots.images import saliency as saliency
    from axonal.plots.memories import boxes as boxes
    from axonal.plots.memories import prototypes as prototypes
    from axonal.plots.memories import recall as recall
    from axonal.plots.memories import u_matrix as u_matrix
    from axonal.plots.reasons import effect_curve as effect_curve
    from axonal.plots.reasons import row_reasons as row_reasons
    from axonal.plots.regions import decision_regions as decision_regions
    from axonal.plots.regions import linear_regions as linear_regions
    from axonal.plots.weights import weight_images as weight_images

# Loaded on first use, so that one figure does not import the models of all the others.
_HOMES = {
    "activations": "backpropagation",
    "computational_graph": "backpropagation",
    "boundary_history": "descent",
    "error_surface": "descent",
    "decision_regions": "regions",
    "filters": "images",
    "feature_maps": "images",
    "saliency": "images",
    "recall": "memories",
    "u_matrix": "memories",
    "prototypes": "memories",
    "boxes": "memories",
    "generated_samples": "generative",
    "reconstructions": "generative",
    "link_weights": "generative",
    "learning_curves": "curves",
    "linear_regions": "regions",
    "network_diagram": "diagram",
    "effect_curve": "reasons",
    "row_reasons": "reasons",
    "weight_images": "weights",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'axonal.plots' has no attribute {name!r}")
    return getattr(import_module(f"axonal.plots.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
