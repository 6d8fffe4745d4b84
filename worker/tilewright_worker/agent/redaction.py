"""Keeps a capture's contents, which may be token ids, out of the messages that are stored."""

import re
from dataclasses import replace

from tilewright_core.bundle import has_private
from tilewright_core.trial import Lease, Report, Status

_BYTES = r"""\bb(?P<quote>['"])(?:\\.|(?!(?P=quote)).)*(?P=quote)?"""
_NUMBER = r"(?<!\w)(?<!\d\.)(?<!line )\d[\w.]*(?<!\.)"
_ANY = re.compile(f"{_BYTES}|{_NUMBER}", re.DOTALL)
_LISTS = re.compile(rf"{_BYTES}|{_NUMBER}(?:[,\s\[\]-]+{_NUMBER}){{3,}}", re.DOTALL)
_NEVER_RAN = (Status.OK, Status.INVALID, Status.COMPILE_ERROR)
"""A compiler sees no contents, and its limits and line numbers are worth having."""


def redacted(lease: Lease, report: Report) -> Report:
    if not has_private(lease.bundle):
        return report
    taken = (
        replace(one, message=(_LISTS if one.status in _NEVER_RAN else _ANY).sub("#", one.message))
        for one in report.measurements
    )
    return replace(report, measurements=tuple(taken), error=_ANY.sub("#", report.error))
