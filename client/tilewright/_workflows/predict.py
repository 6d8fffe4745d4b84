"""Answers for shapes that were never tuned."""

from dataclasses import replace

from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.answer import Answer, Found, Query
from tilewright_core.errors import InputError
from tilewright_core.history import FAR, Precedent, distance, gaps
from tilewright_core.imported import TIMING
from tilewright_core.space import Space
from tilewright_core.store import Store
from tilewright_core.trial import ShapeDescription
from tilewright_core.values import canonical, format_values
from tilewright_model.predict import forest
from tilewright_worker.agent.runner import describe_here
from tilewright_worker.kernels import KERNELS


def find_or_predict(store: Store, source: KernelSource, query: Query) -> Found:
    """For each shape, device and timing mode, the stored answer, or else a prediction."""
    if not query.shapes:
        raise InputError("--predict needs a shape to predict for: add --shape.")
    answers: list[Answer] = []
    notes: list[str] = []
    complete = True
    for shape in query.shapes:
        one = replace(query, shapes=(shape,))
        stored = store.find(one)
        found = list(stored.answers)
        for precedent in store.precedents(one):
            modes = {a.timing for a in stored.answers if a.device == precedent.target.device}
            if not modes or (
                TIMING not in {*modes, precedent.timing} and precedent.timing not in modes
            ):
                found.append(_predict(precedent, _describe(source, precedent), notes))
        notes += () if found else stored.notes
        complete = complete and bool(found) and all(answer.config for answer in found)
        answers += found
    return Found(tuple(answers), tuple(dict.fromkeys(notes)), complete)


def _predict(precedent: Precedent, described: ShapeDescription, notes: list[str]) -> Answer:
    space, default = described.space, described.default
    config = forest.choose(space, default, precedent.sources)
    nearest = min((s.shape for s in precedent.sources), key=lambda s: distance(s, space.shape))
    if config is None:
        notes.append(
            f"{format_values(space.shape)}: no config meets the constraints and has never failed."
        )
    elif max(gaps(nearest, space.shape), default=0.0) > FAR:
        notes.append(
            f"Warning: {format_values(space.shape)} is far from every shape tuned on "
            f"{precedent.target.device}; the nearest is {format_values(nearest)}. "
            "The prediction may be poor, so tune this shape if it matters."
        )
    return Answer(
        kernel=precedent.kernel,
        kernel_version=precedent.kernel_version,
        device=precedent.target.device,
        toolchain=precedent.target.toolchain,
        timing=precedent.timing,
        shape=space.shape,
        config=config and dict(sorted(config.items())),
        is_default=canonical(config) == canonical(default),
        source="predicted",
    )


def _describe(source: KernelSource, precedent: Precedent) -> ShapeDescription:
    """Works out a new shape's space. Stored code is never run: a query should not do that."""
    like = precedent.space
    if missing := sorted(like.shape.keys() - precedent.shape.keys()):
        raise InputError(
            f"{precedent.kernel} was tuned with the shape key {missing[0]!r}, which "
            f"{format_values(precedent.shape)} lacks. Add {missing[0]}=VALUE to --shape."
        )
    if precedent.fixed_space:
        space = Space.of(like.values, like.constraints, precedent.shape, like.conditions)
        return ShapeDescription(space, precedent.default)
    if not source.bundle and source.entry not in KERNELS:
        raise InputError(
            f"The space of {precedent.kernel} is a function of the shape. To predict, "
            "name the kernel as file.py:function, so that the function can be run."
        )
    return describe_here(precedent.target, source.entry, source.bundle, [precedent.shape]).shapes[0]
