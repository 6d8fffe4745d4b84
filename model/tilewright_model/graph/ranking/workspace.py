"""The folder in which a training run keeps its data and checkpoints until the model is written."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import filelock

from tilewright_core.errors import InputError
from tilewright_model.graph import model_file
from tilewright_model.graph.ranking.examples import Example
from tilewright_model.graph.ranking.ranker import REVISION

_INDEX = "index"


@dataclass(frozen=True)
class Workspace:
    folder: Path

    def remember(self, examples: Sequence[Example], facts: dict[str, Any]) -> None:
        """Marks the data as complete, so that a resumed run need not read it again."""
        listed = [asdict(example) | {"path": Path(example.path).name} for example in examples]
        part = model_file.Part({"examples": listed, "facts": facts})
        model_file.write(self.folder / _INDEX, {_INDEX: part})

    def recall(self) -> tuple[list[Example], dict[str, Any]] | None:
        try:
            saved = model_file.read(self.folder / _INDEX).part(_INDEX).settings
        except InputError:
            return None
        examples = [
            Example(**listed | {"path": str(self.folder / listed["path"])})
            for listed in saved["examples"]
        ]
        return (examples, saved["facts"]) if all(one.is_whole() for one in examples) else None


@contextmanager
def opened(out: Path, files: Sequence[Path], choices: object) -> Iterator[Workspace]:
    """The same files and choices get the same folder. It goes when the block ends normally.

    A run with other data thus neither resumes from an unfinished one nor destroys it.
    """
    try:
        stamps = [(str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns) for f in files]
        key = hashlib.sha256(json.dumps([REVISION, stamps, choices]).encode()).hexdigest()[:8]
        folder = out.with_name(f"{out.name[:50]}.training-{key}")
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    lock = filelock.FileLock(folder / "lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"Another command is training {out} on these files.") from None
    except (OSError, NotImplementedError):
        pass  # Some network file systems have no locks.
    keep = None
    try:
        yield Workspace(folder)
        keep = False
    except KeyboardInterrupt:
        keep = (folder / _INDEX).exists()
        raise
    finally:
        if keep is None:  # An error. What was learned before it is worth keeping.
            keep = any(folder.glob("*.checkpoint"))
        # NFS cannot remove a folder while a file in it is open.
        lock.release()
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)
