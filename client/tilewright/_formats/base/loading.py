"""Loads formats by name, and turns the faults of other packages' formats into clear errors."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from tilewright._formats import FORMATS, READABLE, WRITABLE
from tilewright._formats.base.format import Format
from tilewright._formats.base.reading import Reading
from tilewright._formats.base.writing import Export, Rendered
from tilewright._io.files import File
from tilewright_core.errors import InputError, TilewrightError, check_choice
from tilewright_core.imported import Row


class PluginError(InputError):
    """Another package's format raised an error that it did not mean to."""


def for_import(name: str) -> Format:
    if not (found := _chosen(name, READABLE)).read:
        raise InputError(f"The format {name} can be exported, but not imported.")
    return found


def for_export(name: str) -> Format:
    if name == "inductor" and name not in FORMATS.installed():
        raise InputError(
            "Inductor takes a heuristic: run `tilewright heuristic --format inductor`."
        )
    if not (found := _chosen(name, WRITABLE)).write:
        raise InputError(f"The format {name} can be imported, but not exported.")
    return found


def _chosen(name: str, built_in: Collection[str]) -> Format:
    if name not in built_in:
        check_choice("format", name, [*built_in, *FORMATS.installed()])
    return load(name)


def load(name: str) -> Format:
    found: Format = FORMATS.load(name)
    if name in FORMATS.built_in:
        return found
    place = FORMATS.place(name)
    if not (isinstance(found, Format) and found.name == name):
        raise InputError(
            f"The entry point {name} in {FORMATS.group} names {place}, which is not a "
            f"tilewright.formats.Format called {name!r}."
        )
    return _guarded(found, f"The format {name} ({place})")


def _guarded(theirs: Format, title: str) -> Format:
    @contextmanager
    def blamed(doing: str) -> Iterator[None]:
        try:
            yield
        except TilewrightError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise PluginError(f"{title} failed to {doing}: {cause}") from error

    def recognise(file: File, reading: Reading) -> bool:
        assert theirs.recognise
        with blamed(f"look at {file.name}"):
            return bool(theirs.recognise(file, reading))

    def read(file: File, reading: Reading) -> Iterator[Row]:
        assert theirs.read
        with blamed(f"read {file.name}"):
            for row in theirs.read(file, reading):
                if not isinstance(row, Row):
                    raise TypeError(f"it gave {row!r:.60}, which row() did not make.")
                yield row

    def write(export: Export) -> Rendered:
        assert theirs.write
        with blamed("write"):
            rendered = theirs.write(export)
            named = rendered if isinstance(rendered, Mapping) else {"": rendered}
            for name, content in named.items():
                if not (isinstance(name, str) and isinstance(content, str | bytes)):
                    raise TypeError("it must return text or bytes, or a dict of those by name.")
            return rendered

    return replace(
        theirs,
        recognise=theirs.recognise and recognise,
        read=theirs.read and read,
        write=theirs.write and write,
    )
