"""Writes the tables and the performance records from which DBCSR trains its own predictor."""

import json
from collections.abc import Iterator

from tilewright._exporting import Export, NothingToExport, Text
from tilewright._formats.dbcsr import derived as derived_columns
from tilewright._formats.dbcsr import launch
from tilewright._formats.dbcsr.gpus import Limits
from tilewright._formats.dbcsr.kernels import PARAMETERS, PERF, Sizes, gflops_of
from tilewright._formats.dbcsr.results import Results, Timings
from tilewright_core.values import Config

_BASELINE = {"tile_m": 2, "tile_n": 2, "w": 8, "v": 8, "grouping": 16, "minblocks": 2}
_THREADS_STEP = 32


def raw(job: Export) -> dict[str, Text]:
    return _raw_files(_measured(job)[1])


def derived(job: Export) -> dict[str, Text]:
    """A derived table has no launch parameters: it is read row by row beside the raw one."""
    results, parts = _measured(job)
    gpu = results.gpu if "tiny" in parts else None
    return _raw_files(parts) | {
        f"training_data_{algorithm}.csv": _derived_lines(algorithm, part, results.timings, gpu)
        for algorithm, part in parts.items()
    }


def performance(job: Export) -> dict[str, Text]:
    results, parts = _measured(job)
    best = {algorithm: _best(part) for algorithm, part in parts.items()}
    baseline = {algorithm: _baselines(algorithm, part) for algorithm, part in parts.items()}
    if lacking := sum(len(best[name]) - len(baseline[name]) for name in parts):
        job.notes.append(
            f"{lacking:,} pairs of a shape and an algorithm have no baseline, since only one other "
            "config was timed. Import DBCSR's logs or raw tables to get them."
        )
    records: dict[str, object] = {"max_performances": _best(results.timings)}
    for kind, record in (("max", best), ("baseline", baseline)):
        records[f"{kind}_performances_by_algo"] = record
        records |= {f"{kind}_performances_{name}": part for name, part in record.items()}
    return {
        f"{name}.json": json.dumps(record, indent="\t", sort_keys=True) + "\n"
        for name, record in records.items()
    }


def _measured(job: Export) -> tuple[Results, dict[str, Timings]]:
    """The timings, and each algorithm's part of them."""
    job.takes("gpu")
    results = Results(job)
    parts: dict[str, Timings] = {}
    for sizes, timed in results.timings.items():
        for one in timed:
            parts.setdefault(one[0]["algorithm"], {}).setdefault(sizes, []).append(one)
    if not parts:
        raise NothingToExport(f"No config has a measured speed on {results.device}.")
    return results, parts


def _raw_files(parts: dict[str, Timings]) -> dict[str, Text]:
    return {f"raw_training_data_{name}.csv": _raw_lines(name, part) for name, part in parts.items()}


def _csv(*cells: object) -> str:
    return ",".join(map(str, cells)) + "\n"


def _raw_lines(algorithm: str, part: Timings) -> Iterator[str]:
    names = PARAMETERS[algorithm]
    yield _csv(*"mnk", *names, PERF)
    for sizes, timed in part.items():
        for config, time_ns in timed:
            yield _csv(*sizes, *map(config.get, names), gflops_of(sizes, time_ns))


def _derived_lines(algorithm: str, part: Timings, of: Timings, gpu: Limits | None) -> Iterator[str]:
    yield _csv("perf_scaled", *derived_columns.columns(algorithm, launch.as_rows([]), gpu))
    for sizes, timed in part.items():
        rows = launch.as_rows((sizes, config) for config, _ in timed)
        columns = derived_columns.columns(algorithm, rows, gpu).values()
        scaled = [round(of[sizes][0][1] / time_ns, 6) for _, time_ns in timed]
        yield from map(_csv, scaled, *(column.tolist() for column in columns))


def _key(sizes: Sizes) -> str:
    return "x".join(map(str, sizes))


def _best(timings: Timings) -> dict[str, float]:
    return {_key(sizes): gflops_of(sizes, timed[0][1]) for sizes, timed in timings.items()}


def _baselines(algorithm: str, part: Timings) -> dict[str, float]:
    """The speed of an untuned guess, or of the timed config that is closest to it."""
    found = {}
    for sizes, timed in part.items():
        gaps = [_gap(algorithm, sizes, config) for config, _ in timed]
        if len(timed) > 1 or not gaps[0]:  # A lone winner says nothing of a guess.
            found[_key(sizes)] = gflops_of(sizes, timed[gaps.index(min(gaps))][1])
    return found


def _gap(algorithm: str, sizes: Sizes, config: Config) -> float:
    m, n, _ = sizes
    tiles = m * n if algorithm == "tiny" else ((m + 1) // 2) * ((n + 1) // 2)
    threads = tiles + -tiles % _THREADS_STEP
    others = sum(abs(config[name] - value) for name, value in _BASELINE.items() if name in config)
    return float(others + abs(config["threads"] - threads) / _THREADS_STEP)
