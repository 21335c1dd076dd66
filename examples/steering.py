"""A network learns to steer from camera pictures of generated roads, and then drives."""

import matplotlib.pyplot as plt
import numpy as np

from axonal import ImageRegressor, nn

random = np.random.default_rng(0)
NEARNESS = np.linspace(0.15, 1, 16)[:, None]  # Of each row of pixels, from the horizon down.
ACROSS = np.linspace(-1, 1, 24)


def camera(offset, bend):
    """A pale road on dark ground, for a car that is `offset` to the right of its middle."""
    middle = bend * (1 - NEARNESS) ** 2 - offset * NEARNESS
    road = 1 / (1 + np.exp(30 * (abs(ACROSS - middle) - 0.6 * NEARNESS)))
    return random.uniform(0.4, 1) * road + random.normal(0, 0.12, road.shape)


def driver(offset, bend):
    """The angle to learn, positive to the right: follow the bend, and return to the middle."""
    return bend - offset


situations = random.uniform(-0.7, 0.7, (1200, 2))
images, angles = np.array([camera(*each) for each in situations]), driver(*situations.T)
relu = nn.Activation("relu")
layers = [nn.Conv(16), relu, nn.MaxPool(), nn.Conv(16), relu, nn.MaxPool()]
model = ImageRegressor(architecture=layers, augment=[], epochs=12).fit(images[:1000], angles[:1000])
print(f"R² on new pictures: {model.score(images[1000:], angles[1000:]):.2f}")

# A bend carries the car outwards, unless it steers by as much.
bends, steered = 0.6 * np.sin(np.arange(100) / 8), [0.4]
for bend in bends:
    angle = model.predict([camera(steered[-1], bend)])[0]
    steered.append(steered[-1] + 0.2 * (angle - bend))
print(f"Once settled, the car is at most {max(map(abs, steered[20:])):.2f} from the middle.")
assert max(map(abs, steered)) < 0.6

figure = plt.figure(figsize=(8, 4.2), layout="constrained")
axes = figure.subplot_mosaic("ABCD;RRRR")
for name, situation in zip("ABCD", [(0, -0.6), (0, 0), (0.5, 0), (-0.3, 0.6)], strict=True):
    image, angle = camera(*situation), driver(*situation)
    axes[name].imshow(image, cmap="gray")
    title = f"driver {angle:+.2f}\nnetwork {model.predict([image])[0]:+.2f}"
    axes[name].set(title=title, xticks=[], yticks=[])
axes["R"].axhspan(-0.6, 0.6, color="0.9", label="the road")
axes["R"].plot(steered, label="steered by the network")
axes["R"].plot(0.4 - 0.2 * np.r_[0, bends].cumsum(), "--", label="not steered")
axes["R"].set(xlabel="time", ylabel="offset from the middle")
axes["R"].legend(loc="lower center", fontsize="small", framealpha=1)
figure.savefig("steering.png")
