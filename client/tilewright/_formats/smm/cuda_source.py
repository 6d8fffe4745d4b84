"""The tuned CUDA forms of `smm`: a source file for each shape, which says how to launch it."""

from tilewright._formats.base.format import Format
from tilewright._formats.base.writing import Export, FreelyNamed
from tilewright._formats.smm.c_source import current_winners
from tilewright_core.errors import InputError
from tilewright_core.values import Config
from tilewright_worker.kernels.smm.cuda import SOURCE, plan
from tilewright_worker.kernels.smm.workload import SmmShape

_HEAD = """\
// Written by `tilewright export`. For a stack of `count` products, launch
//   NAME<<<dim3(SMM_GRID_X(count), SMM_GRID_Y), THREADS, SMM_SHARED_BYTES>>>(
//       a, b, c, stack, count);
// Over 48 KiB of shared memory needs cudaFuncAttributeMaxDynamicSharedMemorySize to be set first.
"""


def export(job: Export) -> FreelyNamed:
    winners = [answer for answer in current_winners(job) if "algorithm" in (answer.config or {})]
    if not winners:
        raise InputError("smm has no winners from a GPU. For a CPU's, use --format c.")
    if len(devices := sorted({answer.device for answer in winners})) > 1:
        raise InputError(f"Choose one of these with --device: {', '.join(devices)}.")
    files = FreelyNamed()
    for answer in winners:
        p = SmmShape.of(answer.shape)
        name = f"smm_{p.m}x{p.n}x{p.k}_{p.dtype}"
        files[f"{name}.cu"] = _source(name, p, answer.config or {})
    return files


def _source(name: str, p: SmmShape, config: Config) -> str:
    groups = "(((count) + GROUPING - 1) / GROUPING)"
    tiny = config["algorithm"] == "tiny"
    macros = plan.macros(p, config) | {
        "SMM_GRID_X(count)": f"(({groups} * M * N + THREADS - 1) / THREADS)" if tiny else groups,
        "SMM_GRID_Y": plan.grid(p, config, 1)[1],
        "SMM_SHARED_BYTES": plan.shared_bytes(p, config),
        "smm": name,
    }
    defines = "".join(f"#define {key} {value}\n" for key, value in macros.items())
    return f"{_HEAD.replace('NAME', name)}{defines}\n{SOURCE.read_text()}"


FORMAT = Format("cuda", write=export)
