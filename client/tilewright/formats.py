"""What a package needs to add a file format, through the entry-point group `tilewright.formats`.

`File`, `Reading`, `Export` and `Row` are for annotations: Tilewright makes the first three, and
`row` the last. Of their members, only those in docs/importing.md are public.
"""

from tilewright._formats.base.format import Format
from tilewright._formats.base.reading import Reading, row
from tilewright._formats.base.writing import Export
from tilewright._io.files import File
from tilewright_core.imported import Row

__all__ = ["Export", "File", "Format", "Reading", "Row", "row"]
