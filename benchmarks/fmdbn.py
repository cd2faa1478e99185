"""FMDBN: the paper's three studies.

The UCI sets are office occupancy (Candanedo and Feldheim), EEG eye state and eight-hour ozone
alarms. The financial sets are the daily direction of the Istanbul index in dollars, and the weekly
direction of the 30 Dow Jones stocks, taken one stock after another. The macroeconomic sets are
NBER recessions from the changes in 15 FRED-MD series (McCracken and Ng), and the quarterly
direction of US unemployment, the bill rate and investment from the changes in 10 other series.

All scores are progressive, after a warm-up of 100 rows (80 for the quarterly sets). The default's
members, priors and weights were chosen with these sets in view, so they are not an untouched test
of it. Three more sets played no part in that choice: faults in six runs of the SKAB pump rig
(Katser and Kozitsin), and the direction of the output of a debutanizer (Fortuna et al.) and of a
gas furnace (Box and Jenkins) from their inputs. The paper's own figures were not available to
compare with.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from benchmarks import _fmdbn_rivals as rivals
from benchmarks._fmdbn_rivals import Chances
from benchmarks._fmdbn_sets import HELD_OUT, SETS, Task
from benchmarks.harness import Report
from jaxts import datasets, fmdbn

LEADS = 0, 1
DEFAULT, SCHEDULED, PUBLISHED, CHAIN = "default", "default, refitted", "published", "Markov chain"
OURS = {PUBLISHED: fmdbn.progressive_published, DEFAULT: fmdbn.progressive}
METHODS = DEFAULT, PUBLISHED, CHAIN, *rivals.RIVALS
EEG_SPIKES = [898, 10386, 11509, 13179]
TARGETS = (
    "The targets are an accuracy within one standard error of persistence or better, and a log "
    "loss of at most 1.02 times the Markov chain's and 1.05 times the best rival's. The default "
    "and the chain learn at every row. The last ratio holds the default to the rivals' schedule "
    "of refits instead, which study 1 describes."
)
SCORES = (
    "Accuracy / accuracy at class changes / log loss. Persistence gets no change right, and a "
    "method can get many by raising false alarms."
)
ABLATIONS = {
    "whole": (),
    "no previous class": ("previous_class",),
    "no delayed attributes": ("own_lags", "mixed_arcs"),
    "nothing delayed": ("previous_class", "own_lags", "mixed_arcs"),
    "no mixed arcs": ("mixed_arcs",),
    "no current arcs": ("current_arcs",),
    "neither kind of arc": ("current_arcs", "mixed_arcs"),
}


class Case:
    """One set at one lead."""

    def __init__(self, name: str, task: Task, lead: int) -> None:
        self.task, self.lead, self.heading = task, lead, {"data": name, "lead": lead}
        dislocated = fmdbn.dislocate(task.labels, lead, sequence_id=task.sequence)
        self.targets, self.newest = map(np.asarray, dislocated)
        self.scored = (self.targets >= 0) & (np.arange(len(task.x)) >= task.warmup)
        self.options = {"lead": lead, "warmup": task.warmup, "classes": (0, 1)}
        self._chances: dict[str, Chances] = {}

    def ours(self, progressive: Callable, **options: Any) -> Chances:
        x, labels, sequence, _ = self.task
        result = progressive(x, labels, sequence_id=sequence, **self.options, **options)
        return np.asarray(result.probabilities, float)[:, 1]

    def scheduled(self) -> Chances:
        """The default, refitted only when the rivals are."""
        x, labels, sequence, warmup = self.task
        segments = [(start, stop) for start, stop in rivals.segments(self.task) if start >= warmup]
        chances = np.full(len(x), 0.5)
        for start, stop in segments:
            past, rows = slice(start), slice(start, stop)
            model = fmdbn.fit(x[past], labels[past], sequence_id=sequence[past], **self.options)
            result = fmdbn.predict(model, x[rows], labels[rows], sequence_id=sequence[rows])
            chances[rows] = result.probabilities[:, 1]
        return chances

    def chances(self, method: str) -> Chances:
        """The method's probabilities of class 1, computed when they are first needed."""
        if method not in self._chances:
            self._chances[method] = self._evaluate(method)
        return self._chances[method]

    def _evaluate(self, method: str) -> Chances:
        if method in OURS:
            return self.ours(OURS[method])
        if method == SCHEDULED:
            return self.scheduled()
        if method == CHAIN:
            return rivals.markov_chain(self.task, self.lead)
        return rivals.progressive(method, self.task, self.lead)

    def accuracy(self, chances: Chances, rows: Any = True) -> float:
        return np.mean(((chances > 0.5) == self.targets)[self.scored & rows])

    def log_loss(self, chances: Chances, rows: Any = True) -> float:
        return np.mean(rivals.log_losses(chances, self.targets)[self.scored & rows])


def run(report: Report) -> None:
    @functools.cache
    def case(name: str, lead: int) -> Case:
        return Case(name, (SETS | HELD_OUT)[name](report), lead)

    def cases(names: Iterable[str] = SETS) -> Iterator[Case]:
        return (case(name, lead) for name in names for lead in LEADS)

    against_targets(report, "The default against its targets", TARGETS, cases())
    against_targets(report, "The same on sets that did not shape it", "", cases(HELD_OUT))
    against_classifiers(report, cases())
    ablations(report, cases())
    bad_rows(report, case)
    planted(report)


def against_targets(report: Report, title: str, note: str, cases: Iterator[Case]) -> None:
    with report.table(title, note) as table:
        for case in cases:
            methods = DEFAULT, SCHEDULED, CHAIN, *rivals.RIVALS
            losses = {m: case.log_loss(case.chances(m)) for m in methods}
            best, rows = min(rivals.RIVALS, key=losses.__getitem__), case.scored.sum()
            accuracy, persistence = map(case.accuracy, (case.chances(DEFAULT), case.newest))
            error = np.sqrt(persistence * (1 - persistence) / rows)
            met = {
                "persistence": accuracy >= persistence - error,
                "chain": losses[DEFAULT] <= 1.02 * losses[CHAIN],
                "rival": losses[DEFAULT] <= 1.05 * losses[best],
            }
            table.append(
                case.heading
                | {
                    "rows": rows,
                    "accuracy": f"{accuracy:.2%}",
                    "persistence": f"{persistence:.2%}",
                    "standard error": f"{error:.2%}",
                    "log loss / chain's": f"{losses[DEFAULT] / losses[CHAIN]:.3f}",
                    "best rival": best,
                    "log loss / best rival's": f"{losses[DEFAULT] / losses[best]:.3f}",
                    "on their schedule": f"{losses[SCHEDULED] / losses[best]:.3f}",
                    "missed": ", ".join(name for name in met if not met[name]) or "none",
                }
            )


def against_classifiers(report: Report, cases: Iterator[Case]) -> None:
    def scores(case: Case, chances: Chances) -> str:
        changes = (case.newest >= 0) & (case.newest != case.targets)
        accuracies = f"{case.accuracy(chances):.2%} / {case.accuracy(chances, changes):.0%}"
        return f"{accuracies} / {case.log_loss(chances):.3g}"

    with report.table("Study 1: other classifiers", f"{SCORES}\n\n{rivals.PROTOCOL}") as table:
        for case in cases:
            table.append(case.heading | {m: scores(case, case.chances(m)) for m in METHODS})


def ablations(report: Report, cases: Iterator[Case]) -> None:
    title = "Studies 2 and 3: delayed information, and dependence between attributes"
    with report.table(title, "The published classifier's accuracy / log loss.") as table:
        for case in cases:
            row = dict(case.heading)
            for name, left_out in ABLATIONS.items():
                chances = case.ours(OURS[PUBLISHED], **dict.fromkeys(left_out, False))
                row[name] = f"{case.accuracy(chances):.2%} / {case.log_loss(chances):.3f}"
            table.append(row)


def bad_rows(report: Report, case: Callable[[str, int], Case]) -> None:
    with report.table("Spikes and gaps", "Log loss on the awkward rows alone, at lead 0.") as table:
        eeg, ozone = case("EEG eye state", 0), case("ozone", 0)
        spiked = np.isin(np.arange(len(eeg.targets)), np.add.outer(EEG_SPIKES, [0, 1]))
        for name, one, rows in (
            ("EEG spikes and the rows after them", eeg, spiked),
            ("ozone rows with gaps", ozone, np.isnan(ozone.task.x).any(axis=1)),
        ):
            losses = {m: one.log_loss(one.chances(m), rows) for m in (DEFAULT, PUBLISHED, CHAIN)}
            table.append({"data": name, "rows": np.sum(rows & one.scored), **losses})


def planted(report: Report) -> None:
    rows, networks, warmup = 2000, 10, 100
    note = (
        f"Mean accuracy over {networks} networks from `datasets.switching_network`, on {rows:,} "
        "rows each. The target is 2 points or less behind the true model."
    )
    with report.table("Planted networks", note) as table:
        for attributes, classes in ((6, 2), (12, 3)):
            scores = []
            for seed in range(networks):
                network = datasets.switching_network(
                    jax.random.key(seed), rows, attributes, classes
                )
                x, labels, truth, arcs = jax.device_get(network)
                result, links = fmdbn.progressive(x, labels), set(fmdbn.fit(x, labels).links())
                real = set(map(tuple, np.argwhere(arcs).tolist()))
                scores.append(
                    {
                        "true model": np.mean((truth.argmax(axis=1) == labels)[warmup:]),
                        DEFAULT: result.accuracy,
                        PUBLISHED: fmdbn.progressive_published(x, labels).accuracy,
                        "naive Bayes": fmdbn.progressive_published(x, labels, links=[]).accuracy,
                        "persistence": result.persistence,
                        "default's links that are right": len(links & real) / len(links),
                        "links found": len(links & real) / len(real),
                    }
                )
            gap = max(score["true model"] - score[DEFAULT] for score in scores)
            table.append(
                {"attributes": attributes, "classes": classes}
                | {name: f"{np.mean([s[name] for s in scores]):.1%}" for name in scores[0]}
                | {"default's worst gap (points)": f"{100 * gap:.1f}"}
            )
