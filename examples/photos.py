"""A model learns from a folder of pictures, which has a sub-folder for each class.

The pictures here are small drawings, so that nothing is downloaded. The same calls work on real
photos, for which the model starts from ImageNet's weights. This needs the `images` extra.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from axonal import ImageClassifier

random = np.random.default_rng(0)


def draw_pictures(folder, count):
    for shape in ("ellipse", "rectangle", "line"):
        Path(folder, shape).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            picture = Image.new("RGB", (16, 16), tuple(random.integers(0, 100, 3)))
            corners = [*random.integers(0, 5, 2), *random.integers(11, 16, 2)]
            getattr(ImageDraw.Draw(picture), shape)(corners, tuple(random.integers(150, 256, 3)))
            picture.save(Path(folder, shape, f"{number}.png"))


draw_pictures("shapes/train", 100)
draw_pictures("shapes/test", 20)

model = ImageClassifier(preset="fast", epochs=10).fit("shapes/train")
print(f"Accuracy on new pictures: {model.score('shapes/test'):.0%}")

files = ["shapes/test/ellipse/0.png", "shapes/test/line/0.png"]
for file, shape in zip(files, model.predict(files), strict=True):
    print(f"{file} shows: {shape}")
