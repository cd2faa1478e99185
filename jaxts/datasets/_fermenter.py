"""The equations of the fed-batch penicillin fermenter, and one step of them.

They follow the simulator of Birol, Ündey and Çinar (Comput. Chem. Eng. 26, 2002) where it differs
from their paper. Concentrations are in g/L, volumes in L, temperatures in K and times in hours.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxts._core import safe_sqrt

STEPS_PER_HOUR = 10
STEP = 1 / STEPS_PER_HOUR
SATURATED_OXYGEN = 1.16

_FEED_GLUCOSE = 600.0
_HYDROLYSIS = 0.04
_TITRANT = 3.0
_LEAST_WATER = 1e-4
# The diagonal of the implicit-explicit scheme ARS(2,2,2), which is L-stable.
_IMPLICIT = 1 - math.sqrt(0.5)
_NEWTON_STEPS = 2


class Broth(NamedTuple):
    glucose: Array
    oxygen: Array
    biomass: Array
    penicillin: Array
    volume: Array
    co2: Array
    heat: Array


class Medium(NamedTuple):
    """What the two control loops hold steady."""

    acidity: Array
    """The concentration of hydrogen ions, in mol/L."""
    temperature: Array


class Supply(NamedTuple):
    aeration: Array
    agitator: Array
    feed: Array
    feed_temperature: Array


class Controller(NamedTuple):
    """The flows that the loops have set, and each loop's last two errors, newest first."""

    base: Array
    acid: Array
    water: Array
    ph_errors: tuple[Array, Array]
    temperature_errors: tuple[Array, Array]


def advance_broth(broth: Broth, medium: Medium, supply: Supply, titrant: Array) -> Broth:
    """The broth one step later.

    Oxygen, and glucose when it runs out, settle within seconds. Stepping those two implicitly
    allows a step ten times as long as Runge-Kutta's, with no branch to spoil a batch's vectors.
    """
    evaporation = 1e-4 * jnp.expm1(0.05 * (medium.temperature - 273))
    filling = supply.feed + titrant - evaporation * broth.volume
    volume = broth.volume + STEP / 2 * filling
    dilution = supply.feed / volume
    transfer = 70 * safe_sqrt(supply.aeration) * _power(supply.agitator / volume, 0.4)
    thermal = 1.987 * medium.temperature
    vigour = 0.092 * 7e3 * jnp.exp(-5100 / thermal)
    vigour /= 1 + 1e-10 / medium.acidity + medium.acidity / 7e-5
    death = jnp.exp(math.log(1e33) - 50000 / thermal)

    def specific_rates(glucose: Array, oxygen: Array, biomass: Array) -> tuple[Array, Array]:
        limited = biomass * (1 + jnp.tanh(50 * (SATURATED_OXYGEN / 2 - oxygen))) / 2
        growth = vigour * glucose * oxygen
        growth /= (0.15 * biomass + glucose) * (0.02 * SATURATED_OXYGEN * limited + oxygen)
        production = 0.005 * glucose * oxygen**3
        production /= (2e-4 + glucose + glucose**2 / 0.1) * (5e-4 * limited + oxygen**3)
        return growth - death, production

    def glucose_rate(glucose: Array, oxygen: Array, biomass: Array) -> Array:
        growth, production = specific_rates(glucose, oxygen, biomass)
        uptake = (growth / 0.45 + production / 0.9 + 0.014) * biomass
        return _FEED_GLUCOSE * dilution - uptake - glucose * (filling / volume)

    def oxygen_rate(glucose: Array, oxygen: Array, biomass: Array) -> Array:
        growth, production = specific_rates(glucose, oxygen, biomass)
        uptake = (growth / 0.04 + production / 0.2 + 0.467) * biomass
        return transfer * (SATURATED_OXYGEN - oxygen) - uptake - dilution * oxygen

    def slow_rates(state: Broth) -> tuple[Array, Array]:
        growth, production = specific_rates(state.glucose, state.oxygen, state.biomass)
        lost = (_HYDROLYSIS + dilution) * state.penicillin
        return (growth - dilution) * state.biomass, production * state.biomass - lost

    def settle(guess: Broth, glucose_from: Array, oxygen_from: Array) -> Broth:
        """Solve value = from + weight * rate(value) for both fast states, by Newton's method."""
        glucose, oxygen, biomass = guess[:3]
        one, zero, weight = jnp.ones_like(glucose), jnp.zeros_like(glucose), _IMPLICIT * STEP
        for _ in range(_NEWTON_STEPS):
            rate, slope = jax.jvp(oxygen_rate, (glucose, oxygen, biomass), (zero, one, zero))
            oxygen += (oxygen_from + weight * rate - oxygen) / (1 - weight * slope)
            oxygen = jnp.clip(oxygen, 1e-4, SATURATED_OXYGEN)
            rate, slope = jax.jvp(glucose_rate, (glucose, oxygen, biomass), (one, zero, zero))
            glucose += (glucose_from + weight * rate - glucose) / (1 - weight * slope)
            glucose = jnp.maximum(glucose, 0)
        return guess._replace(glucose=glucose, oxygen=oxygen)

    def moved(state: Broth, growing: Array, producing: Array) -> Broth:
        return state._replace(
            biomass=broth.biomass + STEP * growing, penicillin=broth.penicillin + STEP * producing
        )

    first = slow_rates(broth)
    inner = settle(moved(broth, *(_IMPLICIT * rate for rate in first)), *broth[:2])
    blended = (a + (b - a) / (2 * _IMPLICIT) for a, b in zip(first, slow_rates(inner), strict=True))
    reach = (1 - _IMPLICIT) / _IMPLICIT
    end = settle(
        moved(inner, *blended),
        broth.glucose + reach * (inner.glucose - broth.glucose),
        broth.oxygen + reach * (inner.oxygen - broth.oxygen),
    )
    grown, living = end.biomass - broth.biomass, STEP * (end.biomass + broth.biomass) / 2
    return end._replace(
        volume=broth.volume + STEP * filling,
        co2=broth.co2 + (grown / 7 + 4e-7 * living + 1e-4 * STEP),
        heat=broth.heat + (60 * grown + 1.6783e-4 * living) * volume,
    )


def idle_controller(like: Array) -> Controller:
    zero = jnp.zeros_like(like)
    return Controller(zero, zero, zero + _LEAST_WATER, (zero, zero), (zero, zero))


def regulate(controller: Controller, ph_error: Array, temperature_error: Array) -> Controller:
    """One sample of the PID loops, in velocity form. An error is set point minus value."""
    ph, warmth = (
        (ph_error, *controller.ph_errors),
        (temperature_error, *controller.temperature_errors),
    )
    water = jnp.where(
        _heating(temperature_error), _pid(warmth, 5, 0.8, 0.05), -_pid(warmth, 70, 0.5, 1.6)
    )
    return Controller(
        base=jnp.clip(controller.base + _pid(ph, 8e-4, 4.2, 0.2625), 0, 0.1),
        acid=jnp.clip(controller.acid - _pid(ph, 1e-4, 8.4, 0.125), 0, 1e-5),
        water=jnp.maximum(controller.water + water, _LEAST_WATER),
        ph_errors=ph[:2],
        temperature_errors=warmth[:2],
    )


def advance_medium(
    medium: Medium, before: Broth, after: Broth, supply: Supply, controller: Controller
) -> Medium:
    """The acidity and temperature once the broth has gone from `before` to `after`."""
    volume = before.volume
    acidity = jnp.maximum(medium.acidity + 1e-5 * (after.biomass - before.biomass), 1e-14)
    alkali = (1e-14 / acidity - acidity) * volume
    alkali += _TITRANT * STEP * (controller.base - controller.acid)
    alkali /= volume + STEP * (controller.base + controller.acid)
    # The roots of H² + alkali H = 1e-14, in the form that does not cancel.
    larger = (jnp.sqrt(alkali**2 + 4e-14) + jnp.abs(alkali)) / 2

    heating = _heating(controller.temperature_errors[0])
    jacket, water_temperature = jnp.where(heating, 8e5, 1e3), jnp.where(heating, 323.0, 290.0)
    exchange = jacket * controller.water / (controller.water**0.4 + jacket / 2000)
    capacity = 1500 * volume
    warming = supply.feed / volume * (supply.feed_temperature - medium.temperature)
    released = (before.heat + after.heat) / 2
    warming += (released - exchange * (medium.temperature - water_temperature)) / capacity
    return Medium(
        acidity=jnp.where(alkali < 0, larger, 1e-14 / larger),
        temperature=medium.temperature + STEP * warming / (1 + STEP * exchange / capacity),
    )


def _heating(temperature_error: Array) -> Array:
    return temperature_error >= 1


def _pid(errors: tuple[Array, Array, Array], gain: float, reset: float, lead: float) -> Array:
    now, last, earlier = errors
    return gain * (now - last + now / reset + lead * (now - 2 * last + earlier))


def _power(base: Array, exponent: float) -> Array:
    """`base ** exponent` with gradient 0 at 0. Unlike `pow`, `exp` and `log` vectorise on a CPU."""
    return jnp.where(base > 0, jnp.exp(exponent * jnp.log(jnp.where(base > 0, base, 1))), 0)
