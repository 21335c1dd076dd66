"""A shop's sales are forecast for the next eight weeks, with an interval for each day."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from axonal import TabularRegressor

# Made-up sales that grow steadily, and are higher at weekends and on days with an offer.
random = np.random.default_rng(0)
dates = pd.date_range("2023-01-01", periods=786)
days = pd.DataFrame({"date": dates, "offer": random.random(786) < 0.15})
sales = 200 + 0.2 * np.arange(786) + 60 * (dates.day_of_week >= 5) + 40 * days.offer
sales += random.normal(0, 10, 786)

# A forecast is tested on the days after those of training, and never on a random share of them.
past, future = days[:730], days[730:]
model = TabularRegressor(preset="fast").fit(past, sales[:730])
forecast, truth = model.predict(future), sales[730:]
lower, upper = model.predict_interval(future, coverage=0.9)
print(f"The forecast is off by {np.abs(forecast - truth).mean():.0f} of {truth.mean():.0f} a day.")
print(f"The 90% intervals hold the sales on {truth.between(lower, upper).mean():.0%} of the days.")

figure = Figure((9, 3.5), layout="constrained")
axes = figure.subplots()
axes.plot(dates[650:], sales[650:], ".", color="black", label="sales")
axes.plot(future.date, forecast, label="forecast")
axes.fill_between(future.date, lower, upper, alpha=0.3, label="90% interval")
axes.legend()
figure.savefig("forecast.png")
