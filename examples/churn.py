"""Which customers will leave, and why does the model think so?"""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from axonal import TabularClassifier, plots

# Made-up customers, of whom the age says nothing about who leaves.
random, rows = np.random.default_rng(0), 6000
days = random.integers(30, 2100, rows)
customers = pd.DataFrame(
    {
        "contract": random.choice(["monthly", "yearly"], rows),
        "joined": pd.Timestamp("2025-01-01") - pd.to_timedelta(days, "D"),
        "fee": random.uniform(20, 90, rows).round(2),
        "complaints": random.poisson(0.8, rows),
        "age": random.normal(45, 12, rows).round(),
    }
)
customers.loc[::10, "age"] = np.nan
log_odds = 2.5 * (customers.contract == "monthly") + customers.fee / 20 + customers.complaints - 4
churned = np.where(random.random(rows) < expit(log_odds - days / 365), "yes", "no")

known, new = customers[:5000], customers[5000:]
model = TabularClassifier(preset="fast").fit(known, churned[:5000])
risk = model.predict_proba(new)[:, 1]
print(f"ROC AUC on new customers: {roc_auc_score(churned[5000:], risk):.2f}")
print("Importances:", pd.Series(model.feature_importances_, new.columns).round(2).to_dict())

# A reason is what one cell adds to the log odds, compared with a typical customer.
likeliest = np.argsort(-risk)[:3]
reasons = model.explain(new.iloc[likeliest])
for row, customer in enumerate(likeliest):
    column = reasons.values[row].argmax()
    print(
        f"Customer {new.index[customer]} leaves with probability {risk[customer]:.2f}, "
        f"mostly because of {reasons.feature_names[column]} = {reasons.data[row, column]}."
    )
plots.row_reasons(reasons, row=0).figure.savefig("churn.png")
