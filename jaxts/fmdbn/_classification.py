"""Class probabilities for each row, and their scores."""

import dataclasses
from typing import Any

import equinox as eqx
from jaxtyping import Array, Float, Int

from jaxts._core import Values, array_module, as_sequence_id, is_traced, judged, storable
from jaxts.fmdbn._labels import Classes, encode, extended, read_labels
from jaxts.fmdbn._transformations import UNKNOWN, targets_and_newest


@storable("fmdbn.Classification")
class Classification(eqx.Module):
    """`probabilities[t, k]` is the chance that the label of row t + lead is `classes[k]`.

    Scores are means over the rows whose target is known, after the warm-up, and NaN if there are
    none. A batch from `vmap` has one score per member. The result of `update` has no axis of rows.
    """

    probabilities: Float[Array, "rows classes"]
    targets: Int[Array, " rows"]
    """The index of the true class, or -1 where the row is not scored."""
    previous: Int[Array, " rows"]
    """The index of the newest class that was known at each row, or -1."""
    lead: Int[Array, ""]
    status: Int[Array, ""]
    classes: Classes = eqx.field(static=True)

    @property
    def predicted(self) -> Values:
        """The likeliest label for each row."""
        xp = array_module(self)
        return xp.asarray(self.classes)[xp.asarray(self.probabilities).argmax(axis=-1)]

    @property
    def accuracy(self) -> Values:
        """The share of correct predictions."""
        _, probabilities, targets, _ = self._arrays()
        return self._mean(probabilities.argmax(axis=-1) == targets, targets != UNKNOWN)

    @property
    def accuracy_at_changes(self) -> Values:
        """The accuracy where the target differs from the newest known class."""
        _, probabilities, targets, previous = self._arrays()
        changed = (targets != UNKNOWN) & (previous != UNKNOWN) & (targets != previous)
        return self._mean(probabilities.argmax(axis=-1) == targets, changed)

    @property
    def balanced_accuracy(self) -> Values:
        """The mean of the accuracies on each class that occurs."""
        xp, probabilities, targets, _ = self._arrays()
        right = probabilities.argmax(axis=-1) == targets
        recalls = xp.stack([self._mean(right, targets == k) for k in range(len(self.classes))], -1)
        return self._mean(recalls, ~xp.isnan(recalls))

    @property
    def persistence(self) -> Values:
        """The accuracy of repeating the newest known class, where there is one."""
        _, _, targets, previous = self._arrays()
        return self._mean(targets == previous, (targets != UNKNOWN) & (previous != UNKNOWN))

    @property
    def log_loss(self) -> Values:
        """The mean of -ln P(target). A probability counts as at least 1e-30."""
        xp, probabilities, targets, _ = self._arrays()
        chance = xp.take_along_axis(probabilities, xp.maximum(targets, 0)[..., None], axis=-1)
        return self._mean(-xp.log(xp.maximum(chance[..., 0], 1e-30)), targets != UNKNOWN)

    def against(self, labels: Any, *, sequence_id: Any = None) -> "Classification":
        """The same predictions, with every row scored against labels that were held back."""
        xp, probabilities, _, _ = self._arrays()
        rows = probabilities.shape[-2]
        sequence = as_sequence_id(sequence_id, rows)
        read = read_labels(labels, rows, sequence)
        classes = extended(self.classes, read)
        codes, status = encode(read, classes)
        # A class that the model never saw had no probability.
        unseen = [(0, 0)] * (probabilities.ndim - 1) + [(0, len(classes) - len(self.classes))]
        targets, previous = targets_and_newest(codes, self.lead, sequence)
        scored = dataclasses.replace(
            self,
            probabilities=xp.pad(probabilities, unseen),
            targets=targets,
            previous=previous,
            classes=classes,
        )
        return judged(scored, status) if is_traced(status) else scored

    def _arrays(self) -> tuple[Any, Any, Any, Any]:
        # NumPy spares a compilation for every length.
        xp = array_module(self)
        targets, previous = xp.atleast_1d(self.targets, self.previous)
        return xp, xp.atleast_2d(self.probabilities), targets, previous

    def _mean(self, values: Any, mask: Any) -> Values:
        xp, probabilities, _, _ = self._arrays()
        count = mask.sum(axis=-1, dtype=probabilities.dtype)
        total = xp.where(mask, values.astype(probabilities.dtype), 0).sum(axis=-1)
        failed = xp.isnan(probabilities[..., :1, 0]).any(axis=-1)
        return xp.where((count == 0) | failed, xp.nan, total / xp.maximum(count, 1))[()]
