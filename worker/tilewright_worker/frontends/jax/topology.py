"""A TPU chip that is only described, for libtpu to compile against."""

import os
from functools import cache
from typing import Any

import jax
from jax.experimental import topologies

from tilewright_core.errors import InputError
from tilewright_worker.extras import require

OFFLINE = {
    # Without these, libtpu asks the cloud's metadata service where it is, and reports its uptime.
    "TPU_SKIP_MDS_QUERY": "1",
    "NO_GCE_CHECK": "true",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    # Its host-wide lock file is for processes that open a chip, and builders open none.
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
    "TPU_LOG_DIR": "disabled",
}
_ONE_CHIP = {
    "v4": ("v4:1x1x1", "megacore"),
    "v5e": ("v5e:1x1", "default"),
    "v5p": ("v5:1x1x1", "megacore"),
    "v6e": ("v6e:1x1", "default"),
    "v7x": ("tpu7x:1x1x1", "default"),
}
"""As a timing process sees it: alone, and with both cores as one device where they can be."""


@cache
def described_chip(arch: str) -> Any:
    """The only way in which Tilewright loads libtpu without a chip."""
    if arch not in _ONE_CHIP:
        raise InputError(f"TPU {arch!r} is not one of {', '.join(_ONE_CHIP)}.")
    require("libtpu", "tpu")
    if jax.config.jax_platforms != "cpu":
        raise InputError(
            "Compiling for a TPU without opening it needs JAX_PLATFORMS=cpu, set before JAX is "
            "imported. Tilewright's builders have it."
        )
    os.environ.update(OFFLINE)
    name, cores = _ONE_CHIP[arch]
    topology = topologies.get_topology_desc(
        name, "tpu", chip_config_name=cores, chips_per_host_bounds=(1, 1, 1)
    )
    return topology.devices[0]
