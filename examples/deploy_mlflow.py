"""A model is logged to MLflow, and then loaded from there as a server would load it.

MLflow's scikit-learn flavour refuses types that it does not know, so the model goes in as an Axonal
file with a small loader. Nothing is pickled. This needs the package `mlflow` or `mlflow-skinny`.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import axonal

# These two settings keep MLflow on this computer, with a folder as its store.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"

import mlflow

LOADER = """
import mlflow
import pandas as pd

import axonal


class AxonalModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        self.model = axonal.load(context.artifacts["model"])

    def predict(self, context, model_input: pd.DataFrame, params=None):
        return self.model.predict(model_input)


mlflow.models.set_model(AxonalModel())
"""

random = np.random.default_rng(0)
homes = pd.DataFrame({"area": random.uniform(30, 200, 600), "town": ["Ayr", "Ely"] * 300})
price = 2 * homes.area + 50 * (homes.town == "Ely") + random.normal(0, 5, 600)
model = axonal.TabularRegressor(preset="fast").fit(homes, price)
axonal.save(model, "homes.axonal")
Path("axonal_loader.py").write_text(LOADER)

mlflow.set_tracking_uri(Path("mlruns").absolute().as_uri())
with mlflow.start_run():
    mlflow.log_params(model.get_params())
    logged = mlflow.pyfunc.log_model(
        name="homes",
        python_model="axonal_loader.py",
        artifacts={"model": "homes.axonal"},
        input_example=homes[:3],
        pip_requirements=["pandas"],  # Add the path or address that you install Axonal from.
    )

served = mlflow.pyfunc.load_model(logged.model_uri)
print("From MLflow:", served.predict(homes[:3]).round(1))
np.testing.assert_array_equal(served.predict(homes), model.predict(homes))
