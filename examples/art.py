"""Clusters a stream of digits with ART1, and points in the plane with Fuzzy ART."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits, make_blobs

from axonal import ART1, FuzzyART
from axonal.plots import boxes, prototypes

art = ART1(vigilance=0.5, binarize=7)
for part in np.split(load_digits().data[:300], 3):
    print(f"ART1 after {len(part)} more digits: {art.partial_fit(part).n_clusters_} categories")

points, _ = make_blobs(400, centers=5, cluster_std=0.6, random_state=3)
fuzzy = FuzzyART(vigilance=0.75, bounds="data").fit(points)
print(f"Fuzzy ART: {fuzzy.n_clusters_} categories")

figure = Figure((10, 4), layout="constrained")
left, right = figure.subplots(1, 2)
prototypes(art, axes=left)
boxes(fuzzy, points, axes=right)
figure.savefig("art.png")
