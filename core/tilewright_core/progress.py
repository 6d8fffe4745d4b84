"""How long work tells its caller how far it has come."""

from collections.abc import Callable

OnProgress = Callable[[float, str], None]
"""Takes the share that is done, and what is going on."""


def ignore(*_: object) -> None:
    """For a caller that does not listen."""
