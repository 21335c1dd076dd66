"""Text and codes, with nothing declared, against TF-IDF with a linear model and the targets.

The folder holds banking77, fine_foods, employee_salaries and amazon_access as Parquet files.
"""

import argparse
import os
import sys
import time
import warnings
from pathlib import Path

from benchmarks.__main__ import _SLOWING

# The target column, the score, and the figure to reach.
TABLES = {
    "banking77": ("category", "accuracy", 0.915),
    "fine_foods": ("score", "roc_auc", 0.88),
    "employee_salaries": ("current_annual_salary", "neg_root_mean_squared_error", -7500),
    "amazon_access": ("ACTION", "roc_auc", 0.89),
}
TEXTS_A_SECOND = 20_000


def split(name, frame):
    from sklearn.model_selection import StratifiedKFold, train_test_split

    if name == "banking77":
        return frame[:-3080], frame[-3080:]
    if name == "fine_foods":
        return frame[1000:], frame[:1000]
    if name == "amazon_access":
        folds = StratifiedKFold(3, shuffle=True, random_state=0).split(frame, frame.ACTION)
        return [frame.iloc[rows] for rows in next(folds)]
    return train_test_split(frame, test_size=0.25, random_state=0)


def tf_idf(column):
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    both = make_column_transformer((words, column), (characters, column))
    return make_pipeline(both, LogisticRegression(C=20, max_iter=200))


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def measure(name, folder, most_rows):
    """Prints a table's lines, and says whether it met its targets."""
    import pandas as pd
    from sklearn.metrics import get_scorer

    from axonal import TabularClassifier, TabularRegressor

    column, scoring, goal = TABLES[name]
    train, test = split(name, pd.read_parquet(folder / f"{name}.parquet"))
    if most_rows:
        train = train.sample(min(most_rows, len(train)), random_state=0)
    X, y, new = train.drop(columns=column), train[column], test.drop(columns=column)
    model = TabularRegressor() if goal < 0 else TabularClassifier()
    model.fit(X[::5], y[::5]).predict(new)  # Compiles.
    seconds, score = timed(model.fit, X, y), get_scorer(scoring)(model, new, test[column])
    print(f"{name}: {scoring} {score:.4f} (target {goal}) in {seconds:.1f} s", flush=True)
    met = score >= goal
    if X.shape[1] == 1:
        peer = tf_idf(X.columns[0])
        theirs = timed(peer.fit, X, y)
        print(f"  TF-IDF: {get_scorer(scoring)(peer, new, test[column]):.4f} in {theirs:.1f} s")
        if name == "banking77":
            rate = len(new) / min(timed(model.predict, new) for _ in range(3))
            print(f"  {rate:,.0f} texts a second (target {TEXTS_A_SECOND:,})")
            met = met and seconds <= theirs and rate >= TEXTS_A_SECOND
    print(f"  {'met' if met else 'MISSED'}", flush=True)
    return met


def main():
    for name in _SLOWING:
        os.environ.pop(name, None)
    parser = argparse.ArgumentParser("python -m benchmarks.text", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--rows", type=int, help="Train on at most this many, for a quick try.")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    results = [measure(name, given.folder, given.rows) for name in given.tables]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
