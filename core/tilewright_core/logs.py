"""Logs of long-running commands: lines for people, or one JSON object a line for collectors."""

import json
import logging

from tilewright_core.answer import timestamp
from tilewright_core.errors import check_choice

FORMATS = ("text", "json")
_USUAL = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _USUAL},
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def log_to_stderr(form: str = "text") -> None:
    """What a call passes as `extra`, such as `job` or `worker`, becomes a key of the JSON form."""
    check_choice("log format", form, FORMATS)
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S")
    handler.setFormatter(_Json() if form == "json" else text)
    logging.basicConfig(handlers=[handler], force=True)
    for package in ("tilewright", "tilewright_server", "tilewright_worker"):
        logging.getLogger(package).setLevel(logging.INFO)
