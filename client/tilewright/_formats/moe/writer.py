"""Writes fused-MoE tables under the names that vLLM and SGLang look for."""

import json
import re
from dataclasses import dataclass, replace
from functools import partial

from tilewright._exporting import Export
from tilewright._formats.moe import coverage, names
from tilewright._formats.moe.names import SGLANG, VLLM, Loader
from tilewright._importing.reading import UNKNOWN_DEVICE
from tilewright_core.answer import Answer, Query
from tilewright_core.errors import InputError
from tilewright_core.values import Value, spell

_SIZES = ("tokens", "experts", "n")
_WEIGHT_ONLY = ("int4_w4a16", "int8_w8a16")
_NO_VERSION = "0.0.0"
"""SGLang falls back on the folders of other Triton versions, newest first, so on this one last."""


@dataclass(frozen=True)
class _Table:
    name: str
    entries: dict[int, Answer]
    """By batch size, rising."""

    @property
    def lead(self) -> Answer:
        """The entry that speaks for the table: the newest, measured before imported."""
        return max(self.entries.values(), key=lambda a: (_is_measured(a), a.measured_at or ""))


def vllm(job: Export) -> dict[str, str]:
    files: dict[str, str] = {}
    for table in _tables(job, VLLM):
        # Only a table that came with this key gets it: a loader that does not know it fails.
        version = table.lead.toolchain.partition(f"{VLLM.tool}, triton ")[2]
        files |= _files(table, table.name, {"triton_version": version} if version else {}, VLLM)
    return files


def sglang(job: Export) -> dict[str, str]:
    files: dict[str, str] = {}
    for table in _tables(job, SGLANG):
        found = re.search(r"\btriton (\d+(\.\d+)+)", table.lead.toolchain)
        if not found:
            job.notes.append(
                "A table of an unknown Triton version goes in triton_0_0_0, where SGLang looks "
                "last, unless --out ends in a folder such as triton_3_6_0."
            )
        folder = f"configs/triton_{(found[1] if found else _NO_VERSION).replace('.', '_')}"
        files |= _files(table, f"{folder}/{table.name}", {}, SGLANG)
    return files


def _config(answer: Answer, loader: Loader) -> dict[str, Value]:
    config = dict(answer.config or {})
    # SGLang's kernels have no SPLIT_K. vLLM's never split, but its weight-only one needs the key.
    if loader is SGLANG:
        config.pop("SPLIT_K", None)
    elif not answer.toolchain.startswith(VLLM.tool) and answer.shape.get("dtype") in _WEIGHT_ONLY:
        config.setdefault("SPLIT_K", 1)
    return {key: config[key] for key in (*names.PARAMETERS, *config) if key in config}


def _files(table: _Table, path: str, head: dict[str, str], loader: Loader) -> dict[str, str]:
    configs = {str(tokens): _config(answer, loader) for tokens, answer in table.entries.items()}
    provenance = {"table": table.name, "answers": [a.to_dict() for a in table.entries.values()]}
    return {
        path: json.dumps({**head, **configs}, indent=4) + "\n",
        path.removesuffix(".json") + ".provenance": json.dumps(provenance, indent=2) + "\n",
    }


def _tables(job: Export, loader: Loader) -> list[_Table]:
    job.takes("gpu", "partial")
    groups: dict[str, list[Answer]] = {}
    for answer in map(_folded, job.winners):
        _check(job, loader, answer)
        name = loader.file_name(answer.shape, job.gpu or answer.device)
        if "/" in name:
            raise InputError(f"{name!r} cannot be a file's name; give --gpu a name without /.")
        groups.setdefault(name, []).append(answer)
    imported = _imported(job, loader)
    tables = []
    for name, answers in groups.items():
        _check_one_layer(job, loader, name, answers)
        own = {_tokens(answer): answer for answer in sorted(answers, key=_is_measured)}
        kept = sorted(imported.get(name, ()), key=partial(_likeness, answers[0]))
        entries = {_tokens(answer): answer for answer in kept} | own
        tables.append(table := _Table(name, dict(sorted(entries.items()))))
        if 0 < (tuned := sum(map(_is_measured, entries.values()))) < len(entries):
            job.notes.append(
                f"{name} has {tuned} tuned batch sizes, and keeps {len(entries) - tuned} imported."
            )
        _check_coverage(job, loader, table)
    return tables


def _imported(job: Export, loader: Loader) -> dict[str, list[Answer]]:
    """Imported tables by name. A kernel's file or a --shape selects none of their entries."""
    found: dict[str, list[Answer]] = {}
    for answer in map(_folded, job.store.find(Query(job.winners[0].kernel)).answers):
        if _is_from_a_table(answer) and not _why_not_moe(answer):
            found.setdefault(loader.file_name(answer.shape, answer.device), []).append(answer)
    return found


def _likeness(one: Answer, other: Answer) -> tuple[bool, bool]:
    """Tables that SGLang keeps apart, such as those of two kinds of H200, share a name in vLLM."""
    same = one.shape.get("per_channel_quant") == other.shape.get("per_channel_quant")
    return same, one.device == other.device


def _check(job: Export, loader: Loader, answer: Answer) -> None:
    if reason := _why_not_moe(answer):
        raise InputError(f"{answer.kernel} is not a fused-MoE kernel: {reason}.")
    if not job.gpu and answer.device == UNKNOWN_DEVICE:
        raise InputError(
            "A table's name needs a GPU, and some results have none. Name it with --gpu, or "
            "leave them out with --device."
        )
    if not job.gpu and _is_measured(answer) and answer.device.startswith("AMD"):
        job.notes.append(
            f"{loader.tool} may have another name for {answer.device}. If it logs that it found "
            "no config file, give --gpu the device_name in that message."
        )
    if (dtype := names.dtype_of(answer.shape)) and dtype not in loader.dtypes:
        never = f"{loader.tool} never looks for a table with dtype={dtype}"
        if not _is_from_a_table(answer):
            raise InputError(f"{never}; it knows float16, bfloat16, {', '.join(loader.dtypes)}.")
        job.notes.append(f"{never}.")


def _why_not_moe(answer: Answer) -> str:
    config, shape = answer.config or {}, answer.shape
    if missing := [key for key in _SIZES if key not in shape]:
        return f"its shapes lack {', '.join(missing)}"
    if not all(type(size := shape[key]) is int and size > 0 for key in _SIZES):
        return f"in {spell(shape)}, tokens, experts and n are not all whole numbers above 0"
    if _is_from_a_table(answer):
        return ""
    if missing := [name for name in names.TILES if name not in config]:
        return f"its configs lack {', '.join(missing)}"
    if unknown := [name for name in config if name not in names.PARAMETERS]:
        return f"the kernels of vLLM and SGLang have no parameter {', '.join(unknown)}"
    return ""


def _check_one_layer(job: Export, loader: Loader, name: str, answers: list[Answer]) -> None:
    """A name leaves out the hidden size and top-k, and may stand for several devices."""
    wanted = loader.device_name(job.gpu)
    renamed = [a for a in answers if job.gpu and loader.device_name(a.device) != wanted]
    kinds = [[a for a in answers if _is_measured(a) is measured] for measured in (True, False)]
    for group in (renamed, *kinds):
        if len(devices := sorted({answer.device for answer in group})) > 1:
            raise InputError(
                f"{' and '.join(devices[:3])} would share {name}. Choose one with --device."
            )
    for group in kinds:
        if len(layers := sorted(set(map(_layer, group)))) > 1:
            raise InputError(
                f"{layers[0]} and {layers[1]} would share {name}. Choose one with --shape."
            )


def _check_coverage(job: Export, loader: Loader, table: _Table) -> None:
    if not (gaps := coverage.gaps(table.entries)):
        return
    harm = f"{table.name} is partial: in {loader.tool}, {'; '.join(map(str, gaps))}."
    if job.partial:
        job.notes.append(harm)
        return
    sizes = "/".join(map(str, sorted({size for gap in gaps for size in gap.to_tune})))
    raise InputError(
        f"{harm} Tune --shape tokens={sizes},{_layer(table.lead)} too, or import a whole table "
        f"with --kernel {table.lead.kernel} to keep its other sizes, or give --partial."
    )


def _folded(answer: Answer) -> Answer:
    return replace(answer, shape={key.casefold(): value for key, value in answer.shape.items()})


def _layer(answer: Answer) -> str:
    return spell({key: value for key, value in answer.shape.items() if key != "tokens"})


def _tokens(answer: Answer) -> int:
    return int(answer.shape["tokens"])


def _is_measured(answer: Answer) -> bool:
    return answer.source == "measured"


def _is_from_a_table(answer: Answer) -> bool:
    tool = answer.toolchain.partition(",")[0]
    return answer.source == "imported" and tool in (VLLM.tool, SGLANG.tool)
