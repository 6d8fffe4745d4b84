"""The kernel by which workers time the corpus. Its shape names the program."""

import os
import shutil
import tempfile
from functools import lru_cache
from pathlib import Path

import graph_corpus_arrays  # noqa: F401 (it registers its structures, and those of the networks)
import jax
import numpy as np
from graph_corpus_programs import program

import tilewright as tw

FOLDER_VARIABLE = "GRAPH_CORPUS_FOLDER"
_PROFILED_RUNS = 5
_current = []


def stem(shape):
    sizes = (f"{key}{shape[key]}" for key in sorted(shape) if key not in ("program", "fused"))
    return "-".join([shape["program"], *sizes, *["unfused"] * (not shape["fused"])])


@lru_cache(maxsize=1)
def _built(items):
    sizes = dict(items)
    name, fused = sizes.pop("program"), sizes.pop("fused")
    function, arguments = program(name, sizes)
    types = [jax.ShapeDtypeStruct(a.shape, np.int32 if a.below else np.float32) for a in arguments]
    lowered = jax.jit(function).lower(*types)
    compiled = lowered.compile({} if fused else {"xla_disable_hlo_passes": "fusion"})
    return lowered, compiled, arguments


def built(shape):
    return _built(tuple(sorted(shape.items())))


def inputs(shape, rng):
    _, compiled, arguments = built(shape)
    _current[:] = [compiled]
    return tuple(argument.draw(rng) for argument in arguments)


def record(shape, path):
    """Saves both forms of the module, and a profile taken on the core that times it."""
    lowered, compiled, _ = built(shape)
    arrays = jax.device_put(inputs(shape, np.random.default_rng(0)))
    jax.block_until_ready(compiled(*arrays))
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level, options.enable_hlo_proto = 0, False
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            for _ in range(_PROFILED_RUNS):
                jax.block_until_ready(compiled(*arrays))
        [trace] = Path(folder).rglob("*.xplane.pb")
        shutil.move(trace, f"{path}.xplane.pb")
    Path(f"{path}.lowered.hlo").write_text(lowered.as_text("hlo"))
    Path(f"{path}.hlo").write_text(compiled.as_text())


@tw.kernel(
    backend="jax",
    space={"as_written": [True]},
    default={"as_written": True},
    inputs=inputs,
    # There is no second implementation, so the check shows only that a program repeats itself.
    reference=lambda *arrays: _current[0](*arrays),
)
def corpus(shape, config):
    path = Path(os.environ[FOLDER_VARIABLE], stem(shape))
    if not Path(f"{path}.hlo").exists():
        record(shape, path)
    return built(shape)[1]
