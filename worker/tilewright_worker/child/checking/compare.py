"""The rule that says whether one result is right, and the words for how it is not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_worker.child.checking import arrays, causes, rounding
from tilewright_worker.child.checking.arrays import FloatType
from tilewright_worker.child.checking.rounding import COARSEST_EPSILON, Excess, Precision, Yardstick

Array = NDArray[Any]


@dataclass(frozen=True)
class ResultRule:
    """What one of a kernel's results is held to, whatever the inputs."""

    reference: FloatType | None
    """The type of the reference's result, or None for an integer."""
    tolerance: float | None = None
    """What the declaration allows it as a float."""
    steps: float = 0
    """What the declaration allows it as an integer."""
    stores: frozenset[FloatType] = frozenset()
    """Coarser types than the reference's that it may have: its buffer's, or an input's."""
    input_epsilon: float = 0.0
    """The largest among the inputs that it depends on."""
    terms: int = 1
    nudged: Sequence[tuple[Array, Array]] = ()
    """The reference's results before and after each input was changed by one epsilon."""
    by_default: bool = False
    """Whether the default config stands in for the reference."""

    def precision(self, got: FloatType | None) -> Precision:
        assert self.reference
        coarser = got if got in self.stores else None
        stored = coarser if coarser and coarser.epsilon > self.reference.epsilon else self.reference
        epsilon = min(max(stored.epsilon, self.input_epsilon), COARSEST_EPSILON)
        return Precision(stored, epsilon, self.terms, stored == self.reference)


class Expected:
    """One result of the reference, which configs' results are held against."""

    def __init__(self, want: Array, rule: ResultRule, others: Sequence[Array] = ()) -> None:
        """`others` are results for other inputs. A few sums may all fall near zero by chance."""
        self.want, self.rule = want, rule
        self._others = [other for other in others if other.size]
        self._yardsticks: dict[Precision, Yardstick] = {}

    def mismatch(self, result: Any) -> str | None:
        """How a config's result is wrong, or None."""
        return self.compare(arrays.to_numpy(result), arrays.float_type(result))

    def compare(self, got: Array, kind: FloatType | None) -> str | None:
        want, rule = self.want, self.rule
        if got.dtype.kind in "OSUV":
            return f"is not an array of numbers: {got.tolist()!r:.60}"
        if got.size == want.size == 1:
            got = got.reshape(want.shape)
        if got.shape != want.shape:
            return f"has shape {got.shape} where the reference has {want.shape}"
        if not want.size:
            return None
        with np.errstate(all="ignore"):
            if rule.reference is None or kind is None:
                return self._as_integers(got)
            if rule.reference.is_exponent or (kind.is_exponent and kind in rule.stores):
                return self._as_exponents(got)
            if rule.tolerance is not None:
                return self._by_tolerance(got, rule.tolerance)
            if got.dtype.kind == "c" != want.dtype.kind:
                if got.imag.any():
                    return "is complex where the reference is real"
                got = got.real
            elif want.dtype.kind == "c" != got.dtype.kind:
                got = got.astype(want.dtype)
            return self._by_rounding(got, kind)

    def _as_integers(self, got: Array) -> str | None:
        want, steps = self.want, self.rule.steps
        if not (wrong := got != want).any():
            return None
        if {got.dtype.kind, want.dtype.kind} <= set("iu"):
            # Exact over all 64 bits, since a difference that wraps around is right as unsigned.
            ours, theirs = got.astype(np.uint64), want.astype(np.uint64)
            errors = np.where(got > want, ours - theirs, theirs - ours).astype(np.float64)
        else:
            errors = np.abs(_wide(got) - _wide(want))
        allowed = f"tolerance {steps:g}" if steps else "integers must be equal"
        return self._elements(got, wrong & ~(errors <= steps), errors, "error", allowed, 0)

    def _as_exponents(self, got: Array) -> str | None:
        """Powers of two are compared by their exponents, as integers."""
        errors = np.abs(np.log2(_wide(got)) - np.log2(_wide(self.want)))
        steps = self.rule.steps
        # As many may round the other way as do when the inputs' last bits change.
        moved = max((float(np.mean(a != b)) for a, b in self.rule.nudged), default=0.0)
        if np.mean(errors > 0) <= min(3 * moved, 0.05):
            steps = max(steps, 1)
        wrong = ~(errors < int(steps) + 1)
        return self._elements(
            got, wrong, errors, "error in the exponent", f"tolerance {steps:g}", 0
        )

    def _by_tolerance(self, got: Array, tolerance: float) -> str | None:
        errors = np.abs(_wide(got) - self.want) / self._scale
        wrong, allowed = ~(errors <= tolerance), f"tolerance {tolerance:.2g}"
        epsilon = self.rule.precision(None).epsilon
        return self._elements(got, wrong, errors, "relative error", allowed, epsilon)

    @cached_property
    def _scale(self) -> Array:
        sizes = [rounding.ordinary_sizes(each) for each in (self.want, *self._others)]
        scale: Array = np.abs(_wide(self.want)) + rounding.rms(np.concatenate(sizes, axis=None))
        return scale

    def _by_rounding(self, got: Array, kind: FloatType) -> str | None:
        yardstick = self._yardstick(self.rule.precision(kind))
        if not (excess := yardstick.excess(got)):
            return None
        precision = yardstick.precision
        if excess.kind == "elements":
            assert excess.where is not None
            errors = np.abs(_wide(got) - self.want) / self._scale
            allowed = f"{causes.relative_error(_wide(got), _wide(self.want)):.2g} as a whole"
            words = self._elements(
                got, excess.where, errors, "relative error", allowed, precision.epsilon
            )
        else:
            words = self._whole(got, excess, precision.epsilon)
        if words and kind.epsilon > max(precision.stored.epsilon, precision.epsilon):
            words += f". It is {kind.name} where the reference is {precision.stored.name}"
        return words

    def _yardstick(self, precision: Precision) -> Yardstick:
        if precision not in self._yardsticks:
            self._yardsticks[precision] = made = Yardstick(self.want, precision, self._others)
            moves = []
            for before, after in self.rule.nudged:
                gauge = made if before is self.want else Yardstick(before, precision, self._others)
                errors = np.nan_to_num(gauge.errors(after), nan=0, posinf=0, neginf=0)
                # A jump, as where a maximum changes hands, is no guide to rounding's effect.
                errors = np.minimum(np.abs(errors), 2 * precision.epsilon**0.5)
                moves.append((gauge.size(errors), float(errors.max())))
            if moves:
                wholes, worsts = np.transpose(moves)
                made.allow_for(rounding.rms(wholes), float(worsts.max()))
        return self._yardsticks[precision]

    def _elements(
        self, got: Array, wrong: Array, errors: Array, label: str, allowed: str, epsilon: float
    ) -> str | None:
        want = self.want
        if wrong.any():
            wrong = wrong & (got != want) & ~((got != got) & (want != want))
        if not wrong.any():
            return None
        badness = np.where(wrong, np.nan_to_num(errors, nan=np.inf), -1)
        worst = tuple(map(int, np.unravel_index(np.argmax(badness), want.shape)))
        size = f" ({label} {errors[worst]:.3g}; {allowed})" if np.isfinite(errors[worst]) else ""
        if self.rule.by_default and _is_poison(want[wrong]):
            cause = (
                f"it writes {causes.region(wrong) or 'elements'}, which the default config leaves "
                "unwritten or NaN. If that is right, give the kernel a reference="
            )
        elif got.dtype.kind in "iu" and _is_poison(got[wrong]):
            cause = f"{causes.region(wrong) or 'some of it'} is never written"
        else:
            wide = np.atleast_1d(_wide(got)), np.atleast_1d(_wide(want))
            cause = causes.likely_cause(*wide, np.atleast_1d(wrong), epsilon)
        ours, theirs = (
            f"{v:{'d' if v.dtype.kind in 'iu' else '.6g'}}" for v in (got[worst], want[worst])
        )
        return (
            f"is wrong in {int(wrong.sum()):,} of {want.size:,} elements; "
            f"at {list(worst)} it is {ours}, not {theirs}{size}. Likely cause: {cause}"
        )

    def _whole(self, got: Array, excess: Excess, epsilon: float) -> str:
        got, want, where = _wide(got), _wide(self.want), excess.where
        cause = causes.likely_cause(got, want, where, epsilon)
        place = "as a whole"
        if where is not None:
            place = f"in {causes.region(where) or f'{int(where.sum()):,} elements'}"
            got, want = got[where], want[where]
        error = causes.relative_error(got, want)
        if excess.kind in ("scale", "offset"):
            size = f"{error:.2g} and a bias of {excess.size:+.2g}"
            limit = f"a bias of {excess.limit:.2g}"
        else:
            size, limit = f"{error:.2g}", f"{error * excess.limit / excess.size:.2g}"
        return (
            f"is wrong {place}: it has a relative error of {size}, where rounding explains "
            f"{limit}. Likely cause: {cause}"
        )


def stacked(results: Sequence[Array], rule: ResultRule) -> Expected:
    """A small result for many sets of inputs, as the rows of one array."""
    nudged = [pair for pair in rule.nudged if pair[0].shape == results[0].shape]
    pairs = [(np.stack([a for a, _ in nudged]), np.stack([b for _, b in nudged]))] if nudged else []
    return Expected(np.stack(results), replace(rule, nudged=pairs))


def _is_poison(values: Array) -> bool:
    exact = values.dtype.kind in "iu"
    return bool((values == arrays.INTEGER_POISON if exact else values != values).all())


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)
