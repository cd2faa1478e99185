"""Forecasts of real visual fields."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from benchmarks.harness import Report, require
from jaxts import Prediction, Status, var

POINTS, FIRST_SCORED, HORIZON, FOLDS = 9, 5, 3, 5
# Raw sensitivities have no age norm, so damage is measured from a typical healthy 29 dB.
HEALTHY = {"Budapest": 0, "Halifax": 29, "SUNY": 29}

Fields = Float[np.ndarray, "visits points"]


class FieldSet(NamedTuple):
    name: str
    eyes: list[Fields]
    patients: list[Any]
    coordinates: Float[np.ndarray, "points 2"]


class Scored(NamedTuple):
    """Forecasts from many origins. `truth` is NaN past an eye's last visit."""

    visit: Float[np.ndarray, " origins"]
    patient: Float[np.ndarray, " origins"]
    damaged: Float[np.ndarray, "origins points"]
    truth: Float[np.ndarray, "origins horizon points"]
    forecasts: Float[np.ndarray, "origins 3 horizon points"]
    rivals: Float[np.ndarray, "origins rivals points"]
    chance_low: Float[np.ndarray, "origins points"]


RIVALS = ("last value", "running mean", "smoothed level", "pointwise trend")


def field_sets(report: Report) -> list[FieldSet]:
    def read(name: str) -> Any:
        return require("pandas").read_csv(report.data_file(name))

    sparse, grid = read("vf_budapest_coords.csv"), read("vf_24d2_coords.csv")
    sets = []
    for name, file, prefix, points in [
        ("Budapest", "vf_budapest.csv.gz", "dev", sparse[sparse.eye == "OD"]),
        ("Halifax", "vf_halifax_retest.csv", "l", grid[grid.blind_spot == 0]),
        ("SUNY", "vf_suny_patient.csv", "l", grid[grid.blind_spot == 0]),
    ]:
        eyes = [visits for _, visits in read(file).groupby("eye_id")]
        fields = [eye[[f"{prefix}{i}" for i in points["loc"]]].to_numpy(float) for eye in eyes]
        patients = [eye.patient.iloc[0] for eye in eyes]
        sets.append(FieldSet(name, fields, patients, points[["x_deg", "y_deg"]].to_numpy(float)))
    return sets


METHODS: dict[str, Callable[[PRNGKeyArray, Array], var.Model]] = {
    "VARGA": lambda key, series: var.fit_varga(key, series),
    "VARGA, seeded with rows": lambda key, series: var.fit_varga(
        key, series, generations=100, seeded=True, crossover="rows"
    ),
    "VARGA, sparse with rows": lambda key, series: var.fit_varga(
        key, series, generations=100, sparsity=1.0, crossover="rows"
    ),
    "Yule-Walker": lambda key, series: var.fit_yule_walker(series, max_order=3),
    "Holt-Winters": var.fit_holt_winters,
    "noise (mean)": lambda key, series: var.fit_noise(series),
    "default": lambda key, series: var.fit(series),
}


def slides_table(report: Report) -> None:
    note = (
        f"The {POINTS} points nearest to fixation, in all three sets. Each method is fitted to all "
        "of an eye's visits but the last. The slides' score is the sum of absolute one-step errors "
        "on those same visits, averaged over eyes; the errors per value are beside it, in sample "
        f"and at the last visit. Yule-Walker needs {2 * POINTS} visits, so, as in the slides, the "
        "first columns keep to the eyes that it can fit. VARGA runs 1000 generations, and its "
        "variants 100. The slides' own scores, on 28 of 82 other patients, were 560 for VARGA, 616 "
        "for Yule-Walker, 684 for Holt-Winters and 817 for noise."
    )
    with report.table("The slides' comparison, in and out of sample", note) as table:
        eyes = var.stack(
            eye[:, np.argsort(np.hypot(*fields.coordinates.T), kind="stable")[:POINTS]]
            for fields in field_sets(report)
            for eye in fields.eyes
        )
        keys = jax.random.split(jax.random.key(0), len(eyes))
        runs = {
            name: jax.device_get(jax.jit(jax.vmap(functools.partial(_errors, fit)))(keys, eyes))
            for name, fit in METHODS.items()
        }
        fitted = {name: [not Status(s).failed for s in run[2]] for name, run in runs.items()}
        long = np.array(fitted["Yule-Walker"])
        scored = np.cumsum(~np.isnan(eyes[..., 0]), axis=1) > 1
        for name, (errors, orders, _) in runs.items():
            errors = np.where(scored[..., None], errors, np.nan)
            counts = [] if orders is None else sorted(Counter(orders[long].tolist()).items())
            everyone = all(fitted[name])
            table.append(
                {
                    "method": name,
                    "eyes refused": f"{len(eyes) - sum(fitted[name])} of {len(eyes)}",
                    "orders": ", ".join(f"{count} of {order}" for order, count in counts),
                    "score": np.nansum(errors[long, :-1]) / long.sum(),
                    "in sample": np.nanmean(errors[long, :-1]),
                    "out of sample": errors[long, -1].mean(),
                    "all eyes, in": np.nanmean(errors[:, :-1]) if everyone else None,
                    "all eyes, out": errors[:, -1].mean() if everyone else None,
                }
            )


def _errors(fit: Callable, key: PRNGKeyArray, eye: Array) -> tuple[Array, Array | None, Array]:
    model = fit(key, eye[:-1])
    return abs(var.one_step(model, eye).mean - eye), getattr(model, "order", None), model.status


def rolling_forecasts(report: Report) -> None:
    note = (
        "RMSE of one-step forecasts. `var.fit` is refitted to the visits before each one. The "
        f"cohort model is fitted to the other patients, in {FOLDS} folds. The ratio is to the best "
        "rival, with a 95% bootstrap interval over patients. The smoothed level has gain "
        "max(0.3, 1/t). The targets are 1.01 for `var.fit`, and for the cohort 0.985, or 0.97 at "
        "visits 3 to 5."
    )
    runs: list[tuple[dict[str, str], Scored]] = []
    with report.table("Rolling forecasts of real fields", note) as table:
        sets = field_sets(report)
        for fields in sets:
            neighbours = var.neighbourhood(fields.coordinates, groups=fields.coordinates[:, 1] > 0)
            for name, links in (("`var.fit`", None), ("with neighbours", neighbours)):
                fit = functools.partial(var.fit, neighbours=links)
                scored = _roll(fields, lambda _, history, fit=fit: fit(history), FIRST_SCORED)
                runs.append(({"data": fields.name, "model": name, "visits": "6 on"}, scored))
        scored = _roll(sets[0], _held_out_cohort(sets[0]), 2)
        late = scored.visit >= FIRST_SCORED
        for visits, chosen in (("6 on", late), ("3 to 5", ~late)):
            labels = {"data": "Budapest", "model": "cohort", "visits": visits}
            runs.append((labels, Scored(*(array[chosen] for array in scored))))
        table += [labels | _accuracy(scored) for labels, scored in runs]

    note = (
        "The same forecasts. A point is damaged if its mean so far is more than 6 dB below normal: "
        "the age norm for Budapest, and 29 dB for the others. The targets are 92% to 97%, and 88% "
        "at damaged points. The last two columns instead pick the points whose new value is that "
        "low, which selects large errors: `if calibrated` is the coverage there if the values were "
        "drawn from the forecasts themselves."
    )
    with report.table("Coverage of 95% intervals", note) as table:
        field_sets(report)
        table += [labels | _coverage(scored, HEALTHY[labels["data"]]) for labels, scored in runs]


def _held_out_cohort(fields: FieldSet) -> Callable[[Any, Fields], var.Model]:
    fold = {patient: i % FOLDS for i, patient in enumerate(sorted(set(fields.patients)))}
    pairs = list(zip(fields.patients, fields.eyes, strict=True))
    models = [var.fit_cohort([eye for p, eye in pairs if fold[p] != k]) for k in range(FOLDS)]
    return lambda patient, _: models[fold[patient]]


def _roll(fields: FieldSet, model_for: Callable[[Any, Fields], var.Model], first: int) -> Scored:
    records, low = [], HEALTHY[fields.name] - 6
    for patient, eye in zip(fields.patients, fields.eyes, strict=True):
        ahead = np.vstack([eye, np.full((HORIZON, eye.shape[1]), np.nan)])
        for visit in range(first, len(eye)):
            history = eye[:visit]
            p: Prediction = var.forecast(model_for(patient, history), history, HORIZON)
            damaged, chance_low = history.mean(axis=0) < low, np.asarray(p.cdf(low))[0]
            truth, forecasts = ahead[visit : visit + HORIZON], np.array([p.mean, *p.interval(0.95)])
            records.append(
                (visit, patient, damaged, truth, forecasts, _rivals(history), chance_low)
            )
    return Scored(*map(np.array, zip(*records, strict=True)))


def _rivals(history: Fields) -> Float[np.ndarray, "rivals points"]:
    level = history[0]
    for count, visit in enumerate(history[1:], start=2):
        level = level + max(0.3, 1 / count) * (visit - level)
    slope, intercept = np.polyfit(np.arange(len(history)), history, 1)
    return np.array([history[-1], history.mean(axis=0), level, intercept + slope * len(history)])


def _accuracy(scored: Scored) -> dict[str, Any]:
    truth = scored.truth[:, 0]
    ours = np.mean((scored.forecasts[:, 0, 0] - truth) ** 2, axis=1)
    rivals = np.mean((scored.rivals - truth[:, None]) ** 2, axis=2)
    best = rivals[:, rivals.mean(axis=0).argmin()]
    ratio = f"{np.sqrt(ours.sum() / best.sum()):.4f}"
    _, patient = np.unique(scored.patient, return_inverse=True)
    if patient.max():
        totals = np.array([np.bincount(patient, ours), np.bincount(patient, best)])
        draws = np.random.default_rng(0).integers(totals.shape[1], size=(2000, totals.shape[1]))
        low, high = np.quantile(np.sqrt(np.divide(*totals[:, draws].sum(axis=2))), [0.025, 0.975])
        ratio += f" ({low:.3f} to {high:.3f})"
    errors = dict(zip((*RIVALS, "jaxts"), (*rivals.mean(axis=0), ours.mean()), strict=True))
    return {name: f"{np.sqrt(error):.3f}" for name, error in errors.items()} | {"ratio": ratio}


def _coverage(scored: Scored, healthy: float) -> dict[str, Any]:
    truth, (_, lower, upper) = scored.truth, scored.forecasts.swapaxes(0, 1)
    covered = np.where(np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper))
    shares = {
        "next visit": covered[:, 0],
        f"{HORIZON} visits ahead": covered[:, -1],
        "damaged, next": covered[:, 0][scored.damaged],
        f"damaged, {HORIZON} ahead": covered[:, -1][scored.damaged],
        "low outcomes": covered[:, 0][truth[:, 0] < healthy - 6],
        "if calibrated": np.clip(scored.chance_low - 0.025, 0, 0.95) / scored.chance_low.mean(),
    }
    width = {"mean width (dB)": np.mean((upper - lower)[:, 0])}
    return width | {name: f"{np.nanmean(share):.1%}" for name, share in shares.items()}
