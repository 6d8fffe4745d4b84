"""Import this to apply the winners file that `TILEWRIGHT_WINNERS` names, as `tilewright run` does.

Without that variable the import does nothing.
"""

from tilewright._runtime.apply import process as _process

__all__: list[str] = []

_process.start_with_children()
