"""Writes customers.csv and new_customers.csv: made-up customers on which to try the commands."""

import csv

import numpy as np
from scipy.special import expit

random, rows = np.random.default_rng(0), 6000
days, fee = random.integers(30, 2100, rows), random.uniform(20, 90, rows).round(2)
contract, complaints = random.choice(["monthly", "yearly"], rows), random.poisson(0.8, rows)
age = np.where(np.arange(rows) % 10, random.integers(18, 80, rows).astype(str), "")

# A high fee drives away only those who can leave each month, and the age says nothing.
log_odds = (contract == "monthly") * (fee - 40) / 8 + complaints - days / 365
columns = {
    "contract": contract,
    "joined": np.datetime64("2025-01-01") - days.astype("timedelta64[D]"),
    "fee": fee,
    "complaints": complaints,
    "age": age,
    "churned": np.where(random.random(rows) < expit(log_odds), "yes", "no"),
}
header, lines = list(columns), list(zip(*columns.values(), strict=True))

with open("customers.csv", "w", newline="") as file:
    csv.writer(file).writerows([header, *lines[:5000]])
with open("new_customers.csv", "w", newline="") as file:
    csv.writer(file).writerows(line[:-1] for line in [header, *lines[5000:]])
print("Wrote customers.csv and new_customers.csv.")
