"""The theorems about networks, as constructions that run."""

from axonal.theory.boxes import Approximation
from axonal.theory.capacity import Shattering, cover_count, shattering
from axonal.theory.folding import folding_network, montufar_bound
from axonal.theory.gradient_check import GradientError
from axonal.theory.logic import boolean_inputs, threshold_network
from axonal.theory.polytopes import polytope_indicator, sign_network
from axonal.theory.regions import LinearRegions, linear_regions
from axonal.theory.separation import Inseparable, Separable, separability
from axonal.theory.superposition import HILBERT_BOX, hilbert_root, kolmogorov_arnold_network
from axonal.theory.universal import sigmoid_network

__all__ = [
    "HILBERT_BOX",
    "Approximation",
    "GradientError",
    "Inseparable",
    "LinearRegions",
    "Separable",
    "Shattering",
    "boolean_inputs",
    "cover_count",
    "folding_network",
    "hilbert_root",
    "kolmogorov_arnold_network",
    "linear_regions",
    "montufar_bound",
    "polytope_indicator",
    "separability",
    "shattering",
    "sigmoid_network",
    "sign_network",
    "threshold_network",
]
