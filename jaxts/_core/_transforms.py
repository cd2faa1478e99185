"""How the library compiles, and how it skips work inside compiled code."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from equinox.internal import unvmap_any
from jaxtyping import Array, Bool

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_OPTIMISATION_LEVEL = "xla_backend_optimization_level"
# Later releases lack the older emitters.
_OLDER_EMITTERS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 10) else {}


def compiled(function: Callable[Arguments, Result]) -> Callable[..., Result]:
    """`jax.jit` with keyword-only arguments static and products at the highest precision.

    Accelerators otherwise round float32 products to two or three digits. The result takes NumPy
    arrays where `function` sees JAX's, so its parameters are left untyped.
    """
    return _jit(function)


def compiled_for_one_use(function: Callable[Arguments, Result]) -> Callable[..., Result]:
    """`compiled`, for a large program that takes far longer to compile than to run.

    A plain call on a CPU skips the costliest optimisations, which saves up to half of that time.
    A level that the user has set in `XLA_FLAGS` stands.
    """
    nested = _jit(function)
    if _OPTIMISATION_LEVEL in os.environ.get("XLA_FLAGS", ""):
        return nested
    quick = _jit(function, compiler_options={_OPTIMISATION_LEVEL: 1, **_OLDER_EMITTERS})

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        # Only the outermost `jit` may have options.
        plain = jax.default_backend() == "cpu" and not in_transform(args)
        return (quick if plain else nested)(*args, **kwargs)

    return call


def _jit(function: Callable[Arguments, Result], **options: Any) -> Callable[..., Result]:
    parameters = inspect.signature(function).parameters.values()
    static = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]

    @functools.wraps(function)
    def precise(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return cast(Callable[..., Result], jax.jit(precise, static_argnames=static, **options))


def is_traced(*values: Any) -> bool:
    """Whether any leaf is abstract, as it is under `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def array_module(*values: Any) -> Any:
    """NumPy for concrete values, which spares a compilation for every length. Otherwise JAX's."""
    return jnp if is_traced(values) else np


def is_key(leaf: Any) -> bool:
    """Whether `leaf` is an array of random keys, which NumPy cannot hold."""
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def in_transform(*values: Any) -> bool:
    """Whether any of `values` is traced, or the caller runs under `jit` with concrete ones."""
    return is_traced(values, _constant())


@jax.jit
def _constant() -> Any:
    """Under `jit`, even this is traced."""
    return np.int32(0)


def choose(condition: Bool[Array, ""], if_true: Result, if_false: Result) -> Result:
    """`jnp.where` over two pytrees."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), if_true, if_false)


def compute_if(needed: Bool[Array, ""], compute: Callable[[], Result], otherwise: Result) -> Result:
    """`compute()` if `needed`, else `otherwise`.

    Unlike `lax.cond`, it still skips the work under `vmap` when no batch member needs it. On a
    plain call it skips the compilation too.
    """
    if not is_traced(needed):
        return compute() if needed else otherwise
    return jax.lax.cond(
        unvmap_any(needed), lambda: choose(needed, compute(), otherwise), lambda: otherwise
    )
