"""How a fleet tells its owner that it is over.

It leaves a file and waits to be killed. Were it to exit, Ray's processes would lose their parent,
and be harder to find.
"""

import json
import tempfile
from pathlib import Path

from tilewright_core.errors import InputError, TilewrightError, UnreachableError
from tilewright_core.files import replacing

_FILE = "outcome.json"


def declare(error: TilewrightError | None = None) -> None:
    """The first outcome stands. The fleet's folder is its processes' temporary folder."""
    data = {"status": error.exit_status, "message": str(error)} if error else {"status": 0}
    if not (path := Path(tempfile.gettempdir(), _FILE)).exists():
        with replacing(path) as file:
            file.write(json.dumps(data).encode())


def is_over(folder: Path) -> bool:
    """Raises the fleet's error, if it ended with one."""
    try:
        data = json.loads((folder / _FILE).read_text())
    except FileNotFoundError:
        return False
    if data["status"]:
        kind = UnreachableError if data["status"] == UnreachableError.exit_status else InputError
        raise kind(data["message"])
    return True
