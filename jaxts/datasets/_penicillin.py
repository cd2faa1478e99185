"""Batches of the fed-batch penicillin benchmark."""

import math
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts._core import Values, as_count, as_number, compiled
from jaxts.datasets._fermenter import (
    SATURATED_OXYGEN,
    STEP,
    STEPS_PER_HOUR,
    Broth,
    Controller,
    Medium,
    Supply,
    advance_broth,
    advance_medium,
    idle_controller,
    regulate,
)

Signal = Float[Array, "*batch samples"]

MAX_HOURS = 2000

_FAULTY_INPUTS = ("aeration", "agitator", "feed", "base")
_NAMED_FAULTS: dict[str, dict[str, Any]] = {
    "normal": {"input": "feed", "start": 0},
    "aeration": {"input": "aeration", "start": 20, "stop": 200, "step": -0.995},
    "feed_ramp": {"input": "feed", "start": 60, "ramp": -1e-4},
    "feed_cut_15": {"input": "feed", "start": 100, "step": -0.15},
    "feed_cut_30": {"input": "feed", "start": 60, "step": -0.3},
}
# Nominal value, and the range between batches.
_RECIPE = (
    (15.0, 15.0, 17.0),  # glucose
    (100.0, 101.0, 103.0),  # volume
    (5.0, 4.95, 5.05),  # pH
    (298.0, 297.0, 299.0),  # temperature
    (8.6, 8.0, 9.0),  # aeration
    (30.0, 29.0, 31.0),  # agitator
    (0.0426, 0.039, 0.045),  # feed
    (296.0, 295.0, 298.0),  # feed temperature
)
_PH, _TEMPERATURE = 5.0, 298.0
_FEED_BELOW = 0.3
# The four supplies, then the two set points.
_WANDER = (0.3, 1.0, 0.005, 0.5, 0.03, 0.03)
_WANDER_HOURS = 20
_SIGNS_PER_HOUR = 50
_OXYGEN_NOISE, _CO2_NOISE = 0.002, 0.06


class PenicillinFault(eqx.Module):
    """From hour `start` to hour `stop`, an input u becomes u (1 + step) + ramp (t - start).

    `input` is "aeration", "agitator", "feed" or "base", and never falls below 0. A `step` of -0.3
    cuts it by 30%, and `ramp` is in its own units per hour. The numbers may be traced.
    """

    input: str = eqx.field(static=True)
    start: Float[Values, ""]
    stop: Float[Values, ""]
    step: Float[Values, ""]
    ramp: Float[Values, ""]

    def __init__(
        self, input: str, start: Any, stop: Any = MAX_HOURS, *, step: Any = 0.0, ramp: Any = 0.0
    ) -> None:
        if input not in _FAULTY_INPUTS:
            raise ValueError(f"`input` must be one of {_FAULTY_INPUTS}, but is {input!r}.")
        self.input = input
        self.start = as_number(start, "start", low=0, high=MAX_HOURS)
        earliest = float(self.start) if isinstance(self.start, np.ndarray) else 0
        self.stop = as_number(stop, "stop", low=earliest, high=MAX_HOURS)
        self.step = as_number(step, "step", low=-1, high=10)
        self.ramp = as_number(ramp, "ramp", low=-10, high=10)


class PenicillinBatch(NamedTuple):
    """One batch, with a value per sample. Only `oxygen` and `co2` carry sensor noise.

    Attributes:
        hours: The time of each sample. The first comes one interval after the start.
        glucose, oxygen, biomass, penicillin: Concentrations, in g/L.
        volume: L.
        co2: mmol/L.
        heat: The heat released, in cal/h.
        ph, temperature: The controlled variables, the second in K.
        aeration, agitator, feed, feed_temperature: The supplies, in L/h, W, L/h and K.
        base, acid, water: The controllers' flows in L/h, which are 0 under ideal control.
    """

    hours: Signal
    glucose: Signal
    oxygen: Signal
    biomass: Signal
    penicillin: Signal
    volume: Signal
    co2: Signal
    heat: Signal
    ph: Signal
    temperature: Signal
    aeration: Signal
    agitator: Signal
    feed: Signal
    feed_temperature: Signal
    base: Signal
    acid: Signal
    water: Signal

    @property
    def online(self) -> Float[Array, "*batch samples 7"]:
        """A soft sensor's inputs: the four supplies, then oxygen, volume and CO2."""
        supplies = self.aeration, self.agitator, self.feed, self.feed_temperature
        return jnp.stack([*supplies, self.oxygen, self.volume, self.co2], axis=-1)


def penicillin(
    key: PRNGKeyArray,
    fault: PenicillinFault | str = "normal",
    *,
    spread: Any = 1.0,
    input_noise: Any = 1.0,
    sensor_noise: Any = 1.0,
    control: Literal["ideal", "pid"] = "ideal",
    hours: int = 400,
    samples_per_hour: int = 1,
) -> PenicillinBatch:
    """Simulate one batch of the fermenter of Birol, Ündey and Çinar (2002); `vmap` over keys.

    The mould grows on the first charge of glucose. When that falls to 0.3 g/L, after about 43
    hours, the feed starts and penicillin accumulates. The cost is linear in `hours`.

    Args:
        key: Draws the batch's recipe and noise. One key gives the same draws under any fault.
        fault: A `PenicillinFault`, or a name. The letters give the shape of the penicillin curve:
            "normal" (BC); "aeration", 99.5% less from 20 to 200 h (BCBC); "feed_ramp", falling by
            1e-4 L/h each hour from 60 h (BCDA); "feed_cut_15", 15% less from 100 h, and
            "feed_cut_30", 30% less from 60 h (both BCBC, with a second B of three hours).
        spread: From 0, the nominal recipe, to 1, the usual differences between batches in the
            first charge and the supplies.
        input_noise: A factor on the slow wander of the supplies and set points. Use 0 for curves
            that keep the shapes above exactly.
        sensor_noise: A factor on the white noise of the oxygen and CO2 sensors.
        control: "ideal" holds pH 5 and 298 K exactly. "pid" runs the loops every 0.1 h.
        hours: The length of the batch.
        samples_per_hour: 1, 2, 5 or 10.
    """
    if isinstance(fault, str) and fault in _NAMED_FAULTS:
        fault = PenicillinFault(**_NAMED_FAULTS[fault])
    if not isinstance(fault, PenicillinFault):
        raise ValueError(
            f"`fault` must be a `PenicillinFault` or one of {tuple(_NAMED_FAULTS)}, not {fault!r}."
        )
    if control not in ("ideal", "pid"):
        raise ValueError(f'`control` must be "ideal" or "pid", but is {control!r}.')
    if fault.input == "base" and control == "ideal":
        raise ValueError('A `fault` in the base flow needs `control="pid"`.')
    if STEPS_PER_HOUR % as_count(samples_per_hour, "samples_per_hour"):
        raise ValueError(f"`samples_per_hour` must be 1, 2, 5 or 10, but is {samples_per_hour}.")
    return _simulate(
        key,
        _Upset(_FAULTY_INPUTS.index(fault.input), fault.start, fault.stop, fault.step, fault.ramp),
        as_number(spread, "spread", low=0, high=1),
        as_number(input_noise, "input_noise", low=0, high=100),
        as_number(sensor_noise, "sensor_noise", low=0, high=100),
        ideal=control == "ideal",
        hours=as_count(hours, "hours", maximum=MAX_HOURS),
        samples_per_hour=int(samples_per_hour),
    )


class _Upset(NamedTuple):
    """A fault whose input is a number, so that all faults share one compilation."""

    input: Any
    start: Values
    stop: Values
    step: Values
    ramp: Values

    def applied(self, name: str, value: Array, time: Array) -> Array:
        """The input's mean over the step whose middle is `time`."""
        begun, ended = (jnp.clip((time - t) / STEP + 0.5, 0, 1) for t in (self.start, self.stop))
        share = jnp.where(self.input == _FAULTY_INPUTS.index(name), begun - ended, 0)
        return jnp.maximum(value + share * (value * self.step + self.ramp * (time - self.start)), 0)


class _Plant(NamedTuple):
    broth: Broth
    medium: Medium
    controller: Controller
    supply: Supply
    feeding: Array
    """The share of the next step for which the feed is on."""


@compiled
def _simulate(
    key: PRNGKeyArray,
    upset: _Upset,
    spread: Array,
    input_noise: Array,
    sensor_noise: Array,
    *,
    ideal: bool,
    hours: int,
    samples_per_hour: int,
) -> PenicillinBatch:
    dtype, steps = spread.dtype, STEPS_PER_HOUR // samples_per_hour
    recipe_key, wander_key, sensor_key = jax.random.split(key, 3)
    nominal, low, high = jnp.asarray(_RECIPE, dtype).T
    drawn = jax.random.uniform(recipe_key, nominal.shape, dtype, low, high)
    glucose, volume, ph, temperature, *supplies = nominal + spread * (drawn - nominal)
    zero = jnp.zeros((), dtype)
    steady = Medium(zero + 10**-_PH, zero + _TEMPERATURE)

    def step(plant: _Plant, time: Array, wander: Array) -> _Plant:
        broth, medium, controller, _, feeding = plant
        wanted = Supply(*(level + wander[i] for i, level in enumerate(supplies)))
        supply = wanted._replace(
            aeration=upset.applied("aeration", wanted.aeration, time),
            agitator=upset.applied("agitator", wanted.agitator, time),
            feed=feeding * upset.applied("feed", wanted.feed, time),
        )
        if ideal:
            after = advance_broth(broth, steady, supply, zero)
        else:
            errors = _PH + jnp.log10(medium.acidity), _TEMPERATURE - medium.temperature
            controller = regulate(controller, errors[0] + wander[4], errors[1] + wander[5])
            flows = controller._replace(base=upset.applied("base", controller.base, time))
            after = advance_broth(broth, medium, supply, flows.base + flows.acid)
            medium = advance_medium(medium, broth, after, supply, flows)
        # Starting the feed at the end of a step would cost a digit of accuracy.
        fall = jnp.maximum(broth.glucose - after.glucose, 1e-6)
        due = jnp.clip(1 - (after.glucose - _FEED_BELOW) / fall, 0, 1)
        return _Plant(after, medium, controller, supply, jnp.where(feeding > 0, 1, due))

    def sample(plant: _Plant, given: tuple[Array, Array]) -> tuple[_Plant, PenicillinBatch]:
        end, wander = given
        middles = end - STEP * (jnp.arange(steps, 0, -1, dtype=dtype) - 0.5)
        plant, _ = jax.lax.scan(lambda now, time: (step(now, time, wander), None), plant, middles)
        base, acid, water = (zero, zero, zero) if ideal else plant.controller[:3]
        return plant, PenicillinBatch(
            end,
            *plant.broth,
            -jnp.log10(plant.medium.acidity),
            plant.medium.temperature,
            *plant.supply,
            upset.applied("base", base, middles[-1]),
            acid,
            water,
        )

    broth = Broth(glucose, zero + SATURATED_OXYGEN, zero + 0.1, zero, volume, zero + 0.5, zero)
    medium = steady if ideal else Medium(10**-ph, temperature)
    plant = _Plant(broth, medium, idle_controller(zero), Supply(*supplies), zero)
    times = jnp.arange(1, hours * samples_per_hour + 1, dtype=dtype) / samples_per_hour
    wander = jnp.repeat(input_noise * _wander(wander_key, hours, dtype), samples_per_hour, axis=0)
    _, batch = jax.lax.scan(sample, plant, (times, wander))
    noise = sensor_noise * jax.random.normal(sensor_key, (len(times), 2), dtype)
    return batch._replace(
        oxygen=batch.oxygen + _OXYGEN_NOISE * noise[:, 0], co2=batch.co2 + _CO2_NOISE * noise[:, 1]
    )


def _wander(key: PRNGKeyArray, hours: int, dtype: Any) -> Float[Array, "hours 6"]:
    """Random signs, 50 an hour, smoothed twice by a moving average of 20 hours."""
    bits = jax.random.bits(key, (hours + 2 * _WANDER_HOURS, len(_WANDER)), jnp.uint32)
    # The mean of 32 signs, scaled to the spread of the mean of 50.
    signal = (jax.lax.population_count(bits).astype(dtype) - 16) / math.sqrt(8 * _SIGNS_PER_HOUR)
    for _ in range(2):
        total = jnp.cumsum(signal, axis=0)
        signal = (total[_WANDER_HOURS:] - total[:-_WANDER_HOURS]) / _WANDER_HOURS
    return signal * jnp.asarray(_WANDER, dtype)[None]
