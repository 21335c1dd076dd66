"""What each part of the table model is worth: the error without it, over the error with it.

FOLDER is that of `benchmarks.arena`, and CORPUS that of `benchmarks.corpus`. It runs on the splits
that settings are chosen on.
"""

import argparse
import warnings
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from axonal.models.tabular.features import learning
from axonal.models.tabular.fitting import planning
from axonal.models.tabular.networks import linear_path
from axonal.models.tabular.networks.recipe import PRESETS
from axonal.training.ensemble import validation
from benchmarks import arena, corpus, trust

SWITCHES = {
    "nothing": nullcontext(),
    "the linear path": patch.object(planning, "fit_linear_path", return_value=None),
    "its curves": patch.multiple(linear_path, _MOST_WAVES=0, _MOST_DEGREES=0),
    "members on its residuals": patch.object(linear_path, "_BASE_RESIDUAL", 0),
    "extrapolation": patch.object(linear_path.LinearPath, "extrapolation", return_value=None),
    "growth": patch.dict(PRESETS, default=PRESETS["default"][:1]),
    "ratios and products": patch.object(learning, "learn_combinations", return_value=[]),
    "codes and statistics": patch.object(learning, "_with_statistics", lambda c, *_: (c, [])),
    "ending early": patch.object(validation, "_PATIENCE", 1),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ablation", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("corpus", type=Path)
    options, whole = parser.parse_args(), None
    warnings.simplefilter("ignore")
    names = [*arena.FIRST, *arena.others(options.folder)]
    tables = [list(arena.folds(options.folder, name, 1)) for name in names]
    jobs = list(corpus.jobs(options.corpus, "tuning"))
    print("| without | corpus | arena | worst arena table | series |\n|---|---|---|---|---|")
    for name, switch in SWITCHES.items():
        with switch:
            errors = (
                [corpus.measure("default", job)["error"] + 0.05 for job in jobs],
                [np.mean([arena.measure("default", each)[0] for each in own]) for own in tables],
                [each.found for each in trust.series(options.folder, 1) if "RMSE" in each.what],
            )
        whole = whole or errors
        small, large, series = (np.divide(*pair) for pair in zip(errors, whole, strict=True))
        means = [np.exp(np.log(ratios).mean()) for ratios in (small, large, series)]
        worst = f"{large.max():.2f} on `{names[large.argmax()]}`"
        print(
            f"| {name} | {means[0]:.3f} | {means[1]:.3f} | {worst} | {means[2]:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
