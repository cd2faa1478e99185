"""The thirteen primitives, which of them can follow each other, and sequences as arrays."""

import functools
import itertools
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxts._core import Values, padded_length

MAX_EPISODES = 16
# Sequences are searched this many at a time, so that lists of any length share one program.
GROUP = 8
# Further than any knot. A transition that only pads a sequence lies here.
NEVER = 2**14


class Primitive(NamedTuple):
    """The signs of the first and second derivative in an episode. None leaves a sign free."""

    slope: int | None
    curvature: int | None
    description: str


PRIMITIVES = MappingProxyType(
    {
        "A": Primitive(-1, 1, "falls ever slower"),
        "B": Primitive(1, 1, "rises ever faster"),
        "C": Primitive(1, -1, "rises ever slower"),
        "D": Primitive(-1, -1, "falls ever faster"),
        "E": Primitive(-1, 0, "falls steadily"),
        "F": Primitive(0, 0, "is flat"),
        "G": Primitive(1, 0, "rises steadily"),
        "U": Primitive(1, None, "rises"),
        "L": Primitive(-1, None, "falls"),
        "P": Primitive(None, 1, "is convex"),
        "N": Primitive(None, -1, "is concave"),
        "O": Primitive(None, 0, "is straight"),
        "Q": Primitive(None, None, "has any shape"),
    }
)

# Saved fits hold positions in this string, so its order is fixed.
LETTERS = "".join(PRIMITIVES)

Signs = tuple[int | None, int | None]
_SIGNS = (-1, 0, 1)


class Shape(NamedTuple):
    """A sequence as padded arrays, so that one compiled program serves every sequence.

    Transition i lies in knot interval j[i], between episodes i and i + 1.
    """

    # Whether the slope (row 0) and the curvature (row 1) must be >= 0, and <= 0, in each episode.
    non_negative: Bool[Values, "2 episodes"]
    non_positive: Bool[Values, "2 episodes"]
    # earliest[i] <= j[i] <= intervals - margin[i], and j[k] - j[i] >= separation[i, k].
    earliest: Int[Values, " transitions"]
    margin: Int[Values, " transitions"]
    separation: Int[Values, "transitions transitions"]
    # Where a curve fits both neighbours, the share of that stretch, in halves, that goes to the
    # earlier one.
    halves: Int[Values, " transitions"]
    intervals_needed: Int[Values, ""]
    # Positions in `PRIMITIVES`, then -1.
    letters: Int[Values, " episodes"]
    # Twice the transitions, plus how much the freest letter allows: from 0 for F to 4 for Q.
    complexity: Int[Values, ""]


def as_sequence(sequence: Any, name: str) -> str:
    """`sequence`, if it is a string of primitives that a smooth curve can follow."""
    if not isinstance(sequence, str) or not sequence:
        raise ValueError(f"`{name}` must be letters such as 'BCBC', but is {sequence!r:.60}.")
    if len(sequence) > MAX_EPISODES:
        raise ValueError(
            f"`{name}` may have at most {MAX_EPISODES} episodes, but has {len(sequence)}. "
            "Cut the series into parts."
        )
    if fault := _fault(str(sequence)):
        raise ValueError(f"`{name}` {str(sequence)!r} {fault}")
    return str(sequence)


@functools.lru_cache(maxsize=4096)
def _fault(sequence: str) -> str | None:
    for letter in sequence:
        if letter not in PRIMITIVES:
            return f"has the unknown letter {letter!r}. The primitives are {', '.join(PRIMITIVES)}."
    for before, after in itertools.pairwise(sequence):
        if before == after:
            return f"repeats {before}, so nothing marks that transition. Write it once."
    slopes = _reachable_slopes(sequence)
    if all(slopes):
        return None
    stuck = slopes.index(set()) - 1
    before, after = sequence[:stuck], sequence[stuck]
    starts = {start for start, _ in _passages(after)}
    bridges = [c for c in "ABCD" if all(_reachable_slopes(before + c + after))]
    remedy = f"Put {' or '.join(bridges)}" if bridges else "Put a turn, or Q,"
    return (
        f"is one that no smooth curve can follow: {before} ends with {_describe(slopes[stuck])}, "
        f"but {after} ({PRIMITIVES[after].description}) starts with {_describe(starts)}. "
        f"{remedy} between them."
    )


def _describe(slopes: set[int]) -> str:
    names = {-1: "negative", 0: "zero", 1: "positive"}
    return f"a {' or '.join(names[sign] for sign in sorted(slopes, key=abs, reverse=True))} slope"


@functools.cache
def _passages(letter: str) -> frozenset[tuple[int, int]]:
    """The signs of the slope at the start and the end of an episode that is strictly `letter`."""
    slope, curvature, _ = PRIMITIVES[letter]

    def possible(start: int, end: int) -> bool:
        if slope is not None and not {start, end} <= {slope, 0}:
            return False
        if curvature is None:
            return True
        if curvature == 0:
            return start == end and slope in (None, start)
        return curvature * (end - start) > 0 or start == end != 0

    return frozenset(pair for pair in itertools.product(_SIGNS, _SIGNS) if possible(*pair))


def _reachable_slopes(sequence: str) -> list[set[int]]:
    """The signs that the slope can have at the start, and after each episode."""
    slopes: list[set[int]] = [set(_SIGNS)]
    for letter in sequence:
        slopes.append({end for start, end in _passages(letter) if start in slopes[-1]})
    return slopes


def _implied_signs(sequence: str) -> list[Signs]:
    """The signs in each episode, with those that its neighbours force: P after U is really B.

    With these, signs at the knots and a common slope between them are all that a transition needs.
    """
    slopes = _reachable_slopes(sequence)
    for i, letter in reversed(list(enumerate(sequence))):
        slopes[i] &= {start for start, end in _passages(letter) if end in slopes[i + 1]}
    implied = []
    for letter, (start, end) in zip(sequence, itertools.pairwise(slopes), strict=True):
        slope, curvature, _ = PRIMITIVES[letter]
        signs = (start | end) - {0}
        if slope is None and curvature is not None and len(signs) < 2:
            slope = sum(signs)
        implied.append((slope, curvature))
    return implied


def _separations(signs: list[Signs]) -> Float[np.ndarray, "edges edges"]:
    """The fewest knots between any two edges of episodes, the ends of the series included."""
    count = len(signs)
    fewest = np.full((count + 1, count + 1), -np.inf)
    np.fill_diagonal(fewest, 0)
    for i, (_, curvature) in enumerate(signs):
        fewest[i, i + 1] = 2 if curvature == 0 else 1
        # One cubic can hold an inflection and an extremum, but no third transition.
        if 0 < i < count - 1 and all(slope and bend for slope, bend in signs[i - 1 : i + 2]):
            before, after = signs[i - 1], signs[i + 1]
            if before[0] != after[0] and before[1] != after[1]:
                fewest[i, i + 1] = 0
        if i > 0:
            fewest[i - 1, i + 1] = 1
    for via in range(count + 1):
        fewest = np.maximum(fewest, fewest[:, via, None] + fewest[None, via])
    return fewest


def _is_special_case(narrow: str, wide: str) -> bool:
    """Whether every curve that follows `narrow` follows `wide`, as a flat one follows B."""
    pairs = zip(PRIMITIVES[narrow][:2], PRIMITIVES[wide][:2], strict=True)
    return all(outer is None or inner in (outer, 0) for inner, outer in pairs)


def _halves(before: str, after: str) -> int:
    straight = [PRIMITIVES[letter].curvature == 0 for letter in (before, after)]
    if straight[0] != straight[1]:
        return 2 * straight[0]
    return 1 + _is_special_case(before, after) - _is_special_case(after, before)


def _generality(letter: str) -> int:
    return sum(2 if sign is None else abs(sign) for sign in PRIMITIVES[letter][:2])


def _encode(sequence: str, episodes: int) -> Shape:
    signs = _implied_signs(sequence)
    fewest = np.maximum(_separations(signs), -2 * NEVER)
    spare = (0, episodes - len(sequence))

    def required(sign: int) -> np.ndarray:
        holds = [[own in (sign, 0) for own in pair] for pair in signs]
        return np.pad(np.array(holds).T, ((0, 0), spare))

    def padded(values: Any, fill: int) -> np.ndarray:
        return np.pad(np.asarray(values, np.int32), spare, constant_values=fill)

    return Shape(
        non_negative=required(1),
        non_positive=required(-1),
        earliest=padded(fewest[0, 1:-1] - 1, NEVER),
        margin=padded(fewest[1:-1, -1], 0),
        separation=padded(fewest[1:-1, 1:-1], -2 * NEVER),
        halves=padded([_halves(*pair) for pair in itertools.pairwise(sequence)], 0),
        intervals_needed=np.array(max(1, fewest[0, -1] - 1), np.int32),
        letters=padded([LETTERS.index(letter) for letter in sequence], -1),
        complexity=np.array(2 * (len(sequence) - 1) + max(map(_generality, sequence)), np.int32),
    )


@functools.lru_cache(maxsize=256)
def encode(sequences: tuple[str, ...]) -> Shape:
    """Checked sequences along a leading axis, which is padded with ones that no spline can hold."""
    episodes = padded_length(max(map(len, sequences)), minimum=8)
    shapes = [_encode(sequence, episodes) for sequence in sequences]
    filler = shapes[0]._replace(intervals_needed=np.array(NEVER, np.int32))
    shapes += [filler] * (padded_length(len(shapes), minimum=GROUP) - len(shapes))
    return Shape(*map(np.stack, zip(*shapes, strict=True)))


@functools.cache
def sequences_of(letters: str, max_episodes: int) -> tuple[str, ...]:
    """Every sequence of `letters` that a smooth curve can follow, shortest first."""
    found, longest = [], [""]
    for _ in range(max_episodes):
        longest = [s + letter for s in longest for letter in letters if not _fault(s + letter)]
        found += longest
    return tuple(found)
