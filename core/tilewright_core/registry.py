"""Named plug-ins: those that ship with Tilewright, and those that other packages offer."""

import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any

from tilewright_core.errors import InputError, check_choice


class Registry:
    """Maps names to `module:attribute`. A module is imported only when its plug-in is loaded."""

    def __init__(self, what: str, built_in: Mapping[str, str], group: str = "") -> None:
        """`what` is for messages. Other packages add their names to the entry-point `group`."""
        self.what, self.built_in, self.group = what, built_in, group

    def installed(self) -> dict[str, list[str]]:
        """Each name that a package offers, with all that claim it. None may be a built-in one."""
        if not self.group:
            return {}
        from importlib.metadata import entry_points  # Slow, and few commands need it.

        found: dict[str, set[str]] = {}
        for point in entry_points(group=self.group):
            if point.name not in self.built_in:
                place = "".join(point.value.partition("[")[0].split())
                found.setdefault(point.name, set()).add(place)
        return {name: sorted(places) for name, places in sorted(found.items())}

    def __iter__(self) -> Iterator[str]:
        yield from self.built_in
        yield from self.installed()

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self.installed()

    def place(self, name: str) -> str:
        if name in self.built_in:
            return self.built_in[name]
        offered = self.installed()
        check_choice(self.what, name, [*self.built_in, *offered])
        if len(places := offered[name]) > 1:
            raise InputError(
                f"Two packages offer a {self.what} called {name}: {' and '.join(places)}."
            )
        return places[0]

    def load(self, name: str) -> Any:
        place = self.place(name)
        try:
            return pkgutil.resolve_name(place)
        except Exception as error:
            if name in self.built_in:
                raise
            raise InputError(
                f"The entry point {name} in {self.group} names {place}, which cannot be loaded: "
                f"{type(error).__name__}: {error}"
            ) from None
