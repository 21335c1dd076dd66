"""A network of one's own: a custom layer over a shop number and two measurements, and a loss."""

from dataclasses import dataclass

import numpy as np

import axonal
from axonal import NetworkRegressor, nn

random = np.random.default_rng(0)
shops, weather = random.integers(20, size=3000), random.normal(size=(3000, 2))
demand = random.uniform(2, 6, 20)[shops] + weather[:, 0] - 0.5 * weather[:, 1] ** 2
demand += random.normal(0, 0.3, 3000)
X = np.column_stack([shops, weather])


@dataclass(eq=False)
class Inputs(nn.Layer):
    """A learned vector for the shop, beside the measurements and their squares."""

    shops: nn.Embedding

    def forward(self, x):
        return nn.ops.concatenate(nn.apply(self.shops, x[:, :1]), x[:, 1:], x[:, 1:] ** 2)


# A unit too few costs 4, and a unit too many costs 1.
cost = nn.Loss(
    "cost",
    lambda stock, demand: np.maximum(stock - demand, 4 * (demand - stock)),
    lambda stock, demand: np.where(stock > demand, 1, -4),
)
layers = [Inputs(nn.Embedding(20, 4)), nn.Dense(16), nn.Activation("relu")]
model = NetworkRegressor(layers, loss=cost, learning_rate_init=0.01, random_state=0)
axonal.check_gradients(model, X, demand)
model.fit(X[:2000], demand[:2000])

axonal.save(model, "stock.axonal")
model = axonal.load("stock.axonal", custom=[Inputs, cost])
enough = np.mean(model.predict(X[2000:]) >= demand[2000:])
print(f"The stock is enough on {enough:.0%} of new days.")
assert 0.7 < enough < 0.9
