"""One process of a sweep: `python sweep_worker.py OUTPUT DEVICES [PORT PROCESS]`."""

import sys

import jax
import jax.numpy as jnp
import numpy as np


def run_sweep():
    import jaxts

    shared = np.array([1.0, np.nan, 2.0])

    def member(own):
        # A loop of uneven length, with a constant start, is what sharding most often breaks.
        steps = jax.lax.while_loop(lambda n: n * n < own["limit"], lambda n: n + 1, 0)
        return jnp.nansum(shared * steps) + jax.random.uniform(own["key"])

    keys = jax.random.split(jax.random.key(0), 7)
    return jaxts.sweep(member, jaxts.selection.grid(limit=range(1, 30), key=keys), batch_size=8)


if __name__ == "__main__":
    output, devices, *cluster = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(devices))
    if cluster:
        address = f"127.0.0.1:{cluster[0]}"
        jax.distributed.initialize(
            address,
            num_processes=2,
            process_id=int(cluster[1]),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    assert jax.device_count() == 4
    np.save(output, run_sweep())
