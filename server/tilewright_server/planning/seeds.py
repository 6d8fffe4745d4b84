"""The configs that a job was given to try, fitted to each shape's space."""

from collections.abc import Mapping, Sequence

from tilewright_core.errors import InputError
from tilewright_core.space import completed, ignored
from tilewright_core.trial import ShapeDescription, Status
from tilewright_core.values import Config, Value, canonical, format_values
from tilewright_db.results.measurements import KnownResult

_MAX_NOTES = 3


def _fitted(given: Config, shape: ShapeDescription) -> dict[str, Value] | str:
    """The whole config, or why the shape has no place for it."""
    try:
        config = completed(shape.space, shape.default, given)
    except InputError as error:
        return str(error)
    if shape.space.row(config) is None:
        return "The default's values for its other parameters are outside the space."
    broken = shape.space.broken_by(config)
    return f"It breaks the constraint {broken!r}." if broken else config


def refusal(given: Sequence[Config], shapes: Sequence[ShapeDescription]) -> str:
    """Why a job cannot begin: one of its configs suits no shape. Empty if it can."""
    for config in given:
        if all(isinstance(_fitted(config, shape), str) for shape in shapes):
            where = f" suits no shape. At {format_values(shapes[0].space.shape)}" * bool(shapes[1:])
            return f"{_option(config)}{where}: {_fitted(config, shapes[0])}"
    return ""


def for_shape(given: Sequence[Config], shape: ShapeDescription) -> dict[str, dict[str, Value]]:
    """Those that suit it, by their canonical form."""
    fitted = (_fitted(config, shape) for config in given)
    return {canonical(config): config for config in fitted if not isinstance(config, str)}


def notes(
    given: Sequence[Config], shape: ShapeDescription, known: Mapping[str, KnownResult]
) -> list[str]:
    """On those that have no time at the end of a shape's search, or not as they were given."""
    found = []
    for config in given:
        if isinstance(whole := _fitted(config, shape), str):
            found.append(f"{_option(config)} was left out. {whole}")
        elif (result := known.get(canonical(whole))) is None:
            found.append(f"Time ran out before {_option(config)} was reached.")
        elif result.status is not Status.OK:
            found.append(f"{_option(config)} failed ({result.status}: {result.message:.300}).")
        elif note := ignored(shape.space, shape.default, config):
            found.append(f"{_option(config)}: {note}")
    if rest := len(found[_MAX_NOTES:]):
        found[_MAX_NOTES:] = [f"{rest} more of the configs to try have no time as given."]
    return found


def _option(config: Config) -> str:
    return f"--try {format_values(config):.200}"
