"""The folder in which a training run keeps its data and checkpoints until the model is written."""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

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
        lock = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another command is training {out} on these files.") from None
        except OSError:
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
            if not keep:
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        os.close(lock)
