"""Reads a fused-MoE table as winners with no time, for a search to try first."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tilewright._formats.moe import names
from tilewright._importing import json_stream
from tilewright._importing.files import File
from tilewright._importing.reading import UNKNOWN_DEVICE, Options, Reading
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Role, Row, spelt
from tilewright_core.values import Value, plain

MAX_LENGTH = 2**24
_ENTRY = re.compile(r'"\s*\d+\s*"\s*:\s*\{[^{}]*"\s*BLOCK_SIZE_M\s*"', re.IGNORECASE)
_WHOLE = re.compile(r"(\d{1,18})(\.0)?", re.ASCII)
_SPELLING = {name.casefold(): name for name in names.PARAMETERS}


def recognises(file: File, options: Options) -> bool:
    # In a folder only the name counts: both projects keep other kernels' tables beside these.
    return bool(names.parse(file.path.name) or (file.named and _ENTRY.search(file.head)))


def rows(file: File, reading: Reading) -> Iterator[Row]:
    table = _load(file)
    shape, device = names.parse(file.path.name) or _unnamed(file, reading)
    origin = Origin(names.KERNEL, device, _tool(file, table.pop("triton_version", "")))
    if not table:
        reading.skip("tables with no batch size", file.name)
    seen = set()
    for key, entry in table.items():
        if not (size := _WHOLE.fullmatch(key)) or not (tokens := int(size[1])):
            raise InputError(f"{file.name}: the key {key!r:.60} is not a number of tokens.")
        if tokens in seen:
            raise InputError(f"{file.name} gives the batch size {tokens} twice.")
        seen.add(tokens)
        config = _config(entry, f"{file.name}, batch size {tokens}")
        yield Row(origin, spelt(shape | {"tokens": tokens}), spelt(config), role=Role.WINNER)


def _load(file: File) -> dict[str, Any]:
    def respelt(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [_SPELLING.get(key.strip().casefold(), key.strip()) for key, _ in pairs]
        for key, count in Counter(keys).items():
            if count > 1:
                raise InputError(f"{file.name} gives the key {key!r:.60} twice.")
        return {key: value for key, (_, value) in zip(keys, pairs, strict=True)}

    with file.text() as stream:
        text = stream.read(MAX_LENGTH + 1)
    if len(text) > MAX_LENGTH:
        raise InputError(f"{file.name} is over {MAX_LENGTH >> 20} MiB, too long for an MoE table.")
    try:
        table = json.loads(json_stream.strict(text), object_pairs_hook=respelt)
    except json.JSONDecodeError as error:
        raise InputError(f"{file.name}, line {error.lineno}: not JSON ({error.msg}).") from None
    except (ValueError, RecursionError):
        table = None
    if not isinstance(table, dict):
        raise InputError(f"{file.name} is not a JSON object with a config for each batch size.")
    return table


def _unnamed(file: File, reading: Reading) -> tuple[dict[str, Value], str]:
    if not {"experts", "n"} <= reading.options.shape.keys():
        raise InputError(
            f"{file.name} is not named E=...,N=...,device_name=....json, so the layer that this "
            "MoE table is for is unknown. Rename it, or give --shape experts=E,n=N and --device."
        )
    return {}, UNKNOWN_DEVICE


def _tool(file: File, version: object) -> str:
    """vLLM keeps the Triton version in the file, and SGLang in the folder's name."""
    if version:
        if not re.fullmatch(r"\d[\w.+-]{0,60}", str(version)):
            raise InputError(f"{file.name}: triton_version is {version!r:.60}, not a version.")
        return f"{names.VLLM.tool}, triton {version}"
    if folder := re.fullmatch(r"triton_(\d+(_\d+)+)", file.path.parent.name):
        return f"{names.SGLANG.tool}, triton {folder[1].replace('_', '.')}"
    its_own = ", " in file.path.name or "per_channel_quant" in file.path.name
    return (names.SGLANG if its_own else names.VLLM).tool


def _config(entry: object, where: str) -> dict[str, Value]:
    if not isinstance(entry, dict) or not entry.keys() & set(names.PARAMETERS):
        raise InputError(f"{where}: {entry!r:.60} is not a config with BLOCK_SIZE_M and the like.")
    config: dict[str, Value] = {}
    for name, given in entry.items():
        value = plain(given, f"{where}: {name:.60}")
        if name in names.PARAMETERS and name not in ("USE_TMA", "grf_mode"):
            whole = _WHOLE.fullmatch(str(value).strip())
            if not whole or (name in names.TILES and not int(whole[1])):
                raise InputError(f"{where}: {name} is {value!r:.60}, not a whole number above 0.")
            value = int(whole[1])
        config[name] = value
    return config
