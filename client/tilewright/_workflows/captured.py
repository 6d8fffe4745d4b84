"""A capture's answers in a store, and what they save of its time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tilewright._workflows.capture_source import CalledShape, CaptureSource, ChosenKernel
from tilewright_core.answer import Answer, Found, Query
from tilewright_core.mode_choice import mode_word
from tilewright_core.savings import Savings, ShapeCost, savings
from tilewright_core.store import Store
from tilewright_core.values import canonical
from tilewright_core.wording import count


class CapturedAnswer(NamedTuple):
    kernel: ChosenKernel
    called: CalledShape
    answer: Answer


def query_of(kernel: ChosenKernel, device: str = "", timing: str = "") -> Query:
    return kernel.source.query((one.shape for one in kernel.shapes), device, timing)


def answers_of(
    source: CaptureSource, store: Store, device: str = "", timing: str = ""
) -> list[CapturedAnswer]:
    """Those measured for the very sources, one for each shape, device and timing mode."""
    found = []
    for kernel in source.kernels:
        if not kernel.error:
            found += matched(kernel, store.find(query_of(kernel, device, timing)).answers)
    return found


def matched(kernel: ChosenKernel, answers: Iterable[Answer]) -> list[CapturedAnswer]:
    """The most called first. A stored shape may have defaults that the captured one lacks."""
    exact, found = {canonical(one.shape): one for one in kernel.shapes}, []
    places = {frozenset(one.shape.items()): i for i, one in [*enumerate(kernel.shapes)][::-1]}
    key_sets = {frozenset(one.shape) for one in kernel.shapes}
    for answer in answers:
        parts = (
            frozenset(item for item in answer.shape.items() if item[0] in keys) for keys in key_sets
        )
        within = (kernel.shapes[i] for i in sorted(places[p] for p in parts if p in places))
        called = exact.get(canonical(answer.shape)) or next(within, None)
        if called and answer.source == "measured" and answer.config:
            found.append(CapturedAnswer(kernel, called, answer))
    return sorted(found, key=lambda one: -one.called.calls)


def savings_of(kernels: Sequence[ChosenKernel], found: Iterable[CapturedAnswer]) -> Savings | None:
    """`found` has at most one answer for each shape."""
    answers = {id(one.called): one.answer for one in found}
    costs = []
    for index, kernel in enumerate(kernels):
        for called in kernel.shapes:
            answer = answers.get(id(called))
            speedup = answer.speedup if answer and answer.confirmed else None
            default_ns = answer.default_ns if answer else None
            costs.append(ShapeCost(index, called.calls, called.size, default_ns, speedup))
    return savings(costs, {i: (len(k.shapes), k.calls) for i, k in enumerate(kernels)})


def by_setup(found: Sequence[CapturedAnswer]) -> dict[str, list[CapturedAnswer]]:
    """The answers that one run of the program could use, by their devices' names.

    That is all of them, unless some kernel was tuned on two devices or in two modes.
    """
    setups: dict[int, set[tuple[str, str]]] = {}
    for one in found:
        setups.setdefault(id(one.kernel), set()).add((one.answer.device, one.answer.timing))
    rivalling = sorted({setup for own in setups.values() if len(own) > 1 for setup in own})
    if not rivalling:
        devices = " and ".join(sorted({one.answer.device for one in found}))
        return {devices: list(found)} if found else {}
    every = set(rivalling)
    return {
        f"{device} with {mode_word(timing)} timing": [
            one
            for one in found
            if (own := (one.answer.device, one.answer.timing)) == (device, timing)
            or own not in every
        ]
        for device, timing in rivalling
    }


def summary(source: CaptureSource, found: Sequence[CapturedAnswer]) -> list[str]:
    shares = {name: savings_of(source.kernels, own) for name, own in by_setup(found).items()}
    return [f"On {name}: {saved}" for name, saved in shares.items() if saved]


def as_found(source: CaptureSource, found: Sequence[CapturedAnswer]) -> Found:
    """Complete if anything has an answer: a budget is not expected to reach every shape."""
    notes = source.errors()
    if missing := source.shapes - len({id(one.called) for one in found}):
        answered = {id(one.kernel) for one in found}
        names = [k.name for k in source.kernels if id(k) not in answered and not k.error]
        notes.append(
            f"There is no answer for {missing:,} of the capture's {count(source.shapes, 'shape')}."
            + f" Not tuned at all in this version: {', '.join(names):.500}." * bool(names)
        )
    return Found(tuple(one.answer for one in found), tuple(notes), complete=bool(found))
