"""A model is exported to ONNX, and ONNX Runtime then predicts with no need of Axonal.

This needs the `onnx` extra and the package `onnxruntime`.
"""

import numpy as np
import onnxruntime
import pandas as pd

import axonal

random = np.random.default_rng(0)
homes = pd.DataFrame({"area": random.uniform(30, 200, 600), "town": ["Ayr", "Ely"] * 300})
price = 2 * homes.area + 50 * (homes.town == "Ely") + random.normal(0, 5, 600)
model = axonal.TabularRegressor(preset="fast").fit(homes, price)
axonal.to_onnx(model, "homes.onnx")

# The server needs only these lines. Each column is one input, and NaN is a missing number.
session = onnxruntime.InferenceSession("homes.onnx")
new = {"area": np.array([80.0, 120.0, np.nan]), "town": np.array(["Ely", "Ayr", "Ely"])}
(served,) = session.run(["prediction"], new)

print("ONNX Runtime:", served.ravel().round(1))
print("Axonal:      ", model.predict(new).round(1))
np.testing.assert_allclose(served.ravel(), model.predict(new), rtol=1e-4)
