"""A convolutional network learns digits, and is then fooled by a changed digit and by noise."""

from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import axonal
from axonal import plots

images, y = (load_digits().images * 15).astype("uint8"), load_digits().target
model = axonal.ImageClassifier(preset="fast", epochs=5, random_state=0).fit(images[1:], y[1:])
noise, changed = axonal.fool(model, 3), axonal.fool(model, 8, images[0])

figure = Figure((9, 2.7), layout="constrained")
first, saliency, *others = figure.subplots(1, 4)
shown = {"A real 0": images[0], "Changed": changed.image, "Noise": noise.image}
for axes, (name, image) in zip([first, *others], shown.items(), strict=True):
    probabilities = model.predict_proba([image])[0]
    axes.imshow(image, cmap="gray_r")
    title = f"{name}:\nread as {probabilities.argmax()}, with {probabilities.max():.1%}"
    print(title.replace("\n", " "))
    axes.set(title=title, xticks=[], yticks=[])
plots.saliency(model, images[0], saliency).set_title("The pixels that sway\nthe answer most")
figure.savefig("fooling.png")
