"""Time and peak memory of the graph readers on generated files, each case in a fresh process."""

import argparse
import multiprocessing
import resource
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

from tilewright_model.graph import reading
from tilewright_model.graph.reading import text

NODES = 1000


def write_layouts(path: Path, configs: int) -> None:
    """Every config is distinct, which is the worst case for memory."""
    rng = np.random.default_rng(0)
    np.savez(
        path,
        node_feat=np.zeros((NODES, 140), np.float32),
        node_opcode=np.ones(NODES, np.uint8),
        edge_index=np.array([np.arange(1, NODES), np.arange(NODES - 1)]).T,
        node_config_ids=np.arange(NODES),
        config_runtime=rng.integers(1000, 2000, configs),
    )
    header = {"descr": "<f4", "fortran_order": False, "shape": (configs, NODES, 18)}
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("node_config_feat.npy", "w", force_zip64=True) as member,
    ):
        np.lib.format.write_array_header_1_0(member, header)
        config = np.full((NODES, 18), -1, np.float32)
        for _ in range(configs):
            config[:, 0] = rng.integers(2, size=NODES)
            member.write(config.tobytes())


def write_modules(as_text: Path, as_proto: Path, instructions: int) -> None:
    shape = "f32[128,256]{1,0}"
    lines = [
        f'x{n} = {shape} add(x{n - 1}, x{n // 2}), metadata={{op_name="jit(f)/add"}}'
        for n in range(1, instructions)
    ]
    source = "\n".join(["HloModule m", "ENTRY main {", f"x0 = {shape} parameter(0)", *lines, "}"])
    as_text.write_text(source)
    as_proto.write_bytes(text.parse(source).SerializeToString())


def measure(path: Path, max_configs: int | None) -> tuple[float, float]:
    start = time.process_time()
    list(reading.read(path, max_configs=max_configs))
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configs", type=int, default=20_000)
    parser.add_argument("--instructions", type=int, default=50_000)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        layouts, as_text, as_proto = (Path(folder, name) for name in ("g.npz", "m.hlo", "m.pb"))
        pool.apply(write_layouts, (layouts, args.configs))
        pool.apply(write_modules, (as_text, as_proto, args.instructions))
        size = f"{args.configs:,} configs of {NODES:,} nodes"
        print("| file | CPU seconds | peak memory |\n|---|--:|--:|")
        for name, path, max_configs in (
            (
                f"Layout npz, {size} ({args.configs * NODES * 72 >> 20:,} MiB unpacked)",
                layouts,
                None,
            ),
            ("The same, `max_configs=1000`", layouts, 1000),
            (f"HLO text, {args.instructions:,} instructions", as_text, None),
            ("The same as a proto", as_proto, None),
        ):
            seconds, peak = pool.apply(measure, (path, max_configs))
            print(f"| {name} | {seconds:.1f} | {peak:.0f} MiB |")


if __name__ == "__main__":
    main()
