"""Bytes as text, in the encodings that editors and spreadsheets save."""

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def encoding_of(data: bytes, max_bytes: int | None = None) -> str:
    """Judged by all of `data`, or by the first `max_bytes` of a stream that goes on."""
    import chardet

    found = chardet.detect(
        data, include_encodings=_ENCODINGS, max_bytes=max_bytes or len(data) + 1, compat_names=False
    )["encoding"]
    return "utf-8" if found in ("ascii", None) else str(found)


def decode(data: bytes) -> str:
    return data.decode(encoding_of(data), "replace")
