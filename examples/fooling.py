"""A convolutional network learns digits, shows what it sees, and is fooled."""

from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import axonal
from axonal import plots

images, y = (load_digits().images * 15).astype("uint8"), load_digits().target
model = axonal.ImageClassifier(preset="fast", epochs=5).fit(images[1:], y[1:])
noise, changed = axonal.fool(model, 3), axonal.fool(model, 8, images[0])

figure = Figure((9, 6), layout="constrained")
top, bottom = figure.subplots(2, 3)
for axes, image in zip(top, (images[0], changed.image, noise.image), strict=True):
    probabilities = model.predict_proba([image])[0]
    axes.imshow(image, cmap="gray_r")
    axes.set(title=f"{probabilities.argmax()}: {probabilities.max():.1%}", xticks=[], yticks=[])
plots.filters(model, 1, bottom[0]).set_title("Filters")
plots.feature_maps(model, images[0], 1, bottom[1]).set_title("Feature maps")
plots.saliency(model, images[0], bottom[2]).set_title("Saliency")
figure.savefig("fooling.png")
