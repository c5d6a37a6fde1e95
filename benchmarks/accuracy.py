"""The tuned models against the papers'. Run: python -m benchmarks.accuracy [PART...]"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.model_selection import GroupKFold, GroupShuffleSplit
from sklearn.multioutput import MultiOutputRegressor

from arcuate.ml.field import models, recipes
from arcuate.ml.field.data import FieldData, Pairs
from arcuate.ml.field.plan import FIELD_PLANS
from arcuate.ml.geometry import circle, grid
from arcuate.ml.training import sweep
from arcuate.pipelines.simulator.exports import PAPER_PATIENTS
from benchmarks.common import PUBLIC_DATA, arcuate, main, public, simulated, table

SPLIT_SEEDS = range(5)


def _metric(site: Path, study: str, metric: str) -> pd.DataFrame:
    rows = table(site, f"{study}_metrics")
    rows = rows[(rows.metric == metric) & rows.target.isin(["pointwise", "global"])]
    return rows[rows.subgroup.str.contains("^all|stage=")].pivot(index="subgroup", columns="model", values="value")


def _over_seeds(work: Path, name: str, study: str, baseline: str, settings: str = "") -> None:
    results = []
    for seed in SPLIT_SEEDS:
        site = public(name, work / f"{name}-{seed}", f"{settings}[split]\nseed = {seed}\n")
        arcuate("run", site, "--only", study)
        results.append(_metric(site, study, "mae").loc["all"].rename(seed))
        results[-1]["tuned coverage"] = _metric(site, study, "coverage").loc["all", "tuned"]
        print(f"seed {seed}:", results[-1].round(2).to_dict(), flush=True)
    mean = pd.DataFrame(results).mean()
    print("mean:", mean.round(2).to_dict(), f"tuned is {1 - mean['tuned'] / mean[baseline]:.1%} below {baseline}")


def grape(work: Path) -> None:
    """global RNFL MAE in µm on GRAPE's real photographs, standard profile (goal: 15% below resnet34)"""
    _over_seeds(work, "grape", "photo", "resnet34")


def lei(work: Path) -> None:
    """pointwise MAE in dB on LEI's synthetic series as a site, standard profile (goal: 10% below retinervenet)"""
    _over_seeds(work, "lei", "field", "retinervenet", 'models = ["retinervenet", "tuned"]\n')


def lei_folds(work: Path) -> None:
    """pointwise MAE in dB on LEI, five folds by patient (goal: at or under the best baseline, 3.20)"""
    rows = pd.read_csv(PUBLIC_DATA / "lei_sfd/reliable.csv")
    ages = pd.read_csv(PUBLIC_DATA / "lei_sfd/person.csv").groupby("person").age.first()
    sectors = rows[[f"oct.{name.upper()}" for name in circle.SECTORS]].to_numpy(float)
    td_db = rows[[f"td.{point}" for point in range(1, 53)]].to_numpy(np.float32)
    profiles = circle.from_sectors(dict(zip(circle.SECTORS, sectors.T, strict=True)))
    age_years = ages[rows.person].to_numpy() + (rows.visit.to_numpy() - 1) // 2

    def pairs(chosen: np.ndarray) -> Pairs:
        return Pairs(
            rnfl_um=profiles[chosen],
            age_years=age_years[chosen],
            td_db=td_db[chosen],
            md_db=td_db[chosen] @ grid.MD_WEIGHTS,
        )

    boosted = HistGradientBoostingRegressor(loss="absolute_error", max_iter=60, max_depth=3, min_samples_leaf=40)
    others = {
        "extra trees": ExtraTreesRegressor(300, min_samples_leaf=10, random_state=0),
        "boosted trees": MultiOutputRegressor(boosted),
    }
    predicted = {name: np.empty_like(td_db) for name in (*others, "tuned")}
    for fold, held in GroupKFold(5, shuffle=True, random_state=0).split(sectors, groups=rows.person):
        for name, model in others.items():
            predicted[name][held] = model.fit(sectors[fold], td_db[fold]).predict(sectors[held])
        # The tuned model's validation patients come out of the fold's training patients.
        inner = GroupShuffleSplit(1, test_size=0.15, random_state=0).split(fold, groups=rows.person[fold])
        train, validation = (fold[part] for part in next(inner))
        data = FieldData(pairs(train), pairs(validation), train_patients=rows.person[train].nunique())
        fitted = recipes.fit(["tuned"], data, FIELD_PLANS["standard"], sweep.trainer(sweep.LocalWorkers(data), {}))
        predicted["tuned"][held] = models.predict(fitted["tuned"].net, profiles[held], age_years[held])["pointwise"]
    print({name: round(float(np.abs(values - td_db).mean()), 3) for name, values in predicted.items()})


def simulated_site(work: Path) -> None:
    """the field models on a simulated site of the papers' size, standard profile, with interval coverage"""
    site = simulated(work / "paper-size", PAPER_PATIENTS, seed=7, photo_patients=490)
    (site / "arcuate.toml").write_text('[field]\nmodels = ["retinervenet", "tuned"]')
    print(f"{arcuate('run', site, '--only', 'field').seconds:.0f} s")
    for metric in ("mae", "coverage", "width"):
        print(metric, _metric(site, "field", metric).round(3).to_string(), sep="\n")
    print(table(site, "field_retest").iloc[0].to_dict())


if __name__ == "__main__":
    main(
        {"lei_folds": lei_folds, "lei": lei, "grape": grape, "simulated": simulated_site}, ("lei_folds", "lei", "grape")
    )
