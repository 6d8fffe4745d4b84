"""Checks that rows filed under a kernel of the user's own can reach that kernel."""

import ast
import symtable
import warnings
from collections.abc import Collection

from tilewright_core.bundle import SourceFile
from tilewright_core.errors import InputError, suggestion


def check_binds(file: SourceFile, name: str) -> None:
    """The file is parsed, never run: it may need packages or a device that are not here."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.content)
            scope = symtable.symtable(ast.unparse(tree), file.path, "exec")
    except SyntaxError as error:
        raise InputError(f"{file.path} is not Python: {error.msg}.") from None
    bound = [one.get_name() for one in scope.get_symbols() if one.is_local()]
    starred = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree))
    if name not in bound and not starred:
        raise InputError(f"{file.path} defines no {name!r}.{suggestion(name, bound)}")


def parameter_notes(kernel: str, imported: Collection[str], tuned: Collection[str]) -> list[str]:
    if not (imported and tuned) or any(name in tuned for name in imported):
        return []
    return [
        f"The imported parameters ({', '.join(sorted(imported))}) share no name with those of "
        f"{kernel} ({', '.join(sorted(tuned))}), so its searches cannot use them. "
        "Import again with --rename OLD=NEW and --replace."
    ]
