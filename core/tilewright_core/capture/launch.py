"""One launch of a Triton kernel: its arguments, their memory, and what a config changes in it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from tilewright_core.errors import InvalidConfig
from tilewright_core.values import Config, Value, canonical


@dataclass(frozen=True)
class Floats:
    """Enough to draw values that behave like a tensor's, and too coarse to tell what they were."""

    low: float = -1.0
    high: float = 1.0
    """Bounds of the finite values. Each is zero or a power of two."""
    mean: float = 0.0
    spread: float = 0.25
    zeros: float = 0.0
    minus_inf: float = 0.0
    plus_inf: float = 0.0
    """These three are shares of the elements."""
    whole: bool = False
    """Whether all are whole numbers, as in a mask."""
    trend: int = 0
    """-1 if values never rise along `axis`, as a cumulated gate's, and 1 if they never fall."""
    axis: int = 0
    period: int = 0
    """The trend starts again after so many elements."""
    seen: bool = True
    """If not, this is a guess from the argument's name."""


@dataclass(frozen=True)
class Integers:
    """Integers or bools. Those that were not kept are data, such as quantised weights."""

    low: int = 0
    high: int = 0
    contents: str = ""
    """The name of the kept bytes, which go into the buffer at byte `start`."""
    start: int = 0


@dataclass(frozen=True)
class Allocation:
    """Memory that one tensor lies in, or several that share a storage."""

    size: int
    misalignment: int = 0
    """Its address modulo 256."""


@dataclass(frozen=True)
class Tensor:
    buffer: int
    """A position in the launch's `buffers`."""
    offset: int
    """In bytes."""
    dtype: str
    """As torch names it, such as `bfloat16`."""
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    values: Floats | Integers | None = None
    """None for what the kernel never reads, and for integers that could not be known."""
    written: bool = True
    """False only if the source shows that the kernel cannot write it."""
    reinterpreted: str = ""
    """The stored dtype that `triton.reinterpret` gave it."""


@dataclass(frozen=True)
class Scalar:
    value: Value
    """As `spelling.stored` gives it. If `kind` is "float", the text inf, -inf or nan; if "int",
    the digits of a number past 63 bits."""
    kind: str = ""
    constexpr: bool = False
    """Whether it came wrapped in `tl.constexpr`."""


@dataclass(frozen=True)
class Function:
    """A jitted function that is passed as a constexpr."""

    origin: "JitOrigin"


@dataclass(frozen=True)
class Descriptor:
    """A `triton.tools.tensor_descriptor.TensorDescriptor`."""

    base: Tensor
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    block_shape: tuple[int, ...]
    more: dict[str, Value] = field(default_factory=dict)
    """Its other fields, such as `padding`."""


@dataclass(frozen=True)
class Group:
    """A tuple of arguments."""

    items: tuple["Argument", ...]
    fields: tuple[str, ...] = ()
    """The names of a named tuple."""


Argument = Scalar | Tensor | Descriptor | Group | Function


@dataclass(frozen=True)
class JitOrigin:
    """Where a jitted function comes from."""

    module: str
    qualname: str
    identity: str
    """Of its source and all that it calls, as applied winners are matched."""
    source: dict[str, Value] = field(default_factory=dict)
    """What it takes to have the function again in another process."""


@dataclass(frozen=True)
class Effect:
    """What the launcher's grid, heuristics and hook make of some values of the parameters."""

    when: tuple[Value, ...]
    """The values of the launch's `reads`."""
    grid: tuple[int, ...]
    arguments: dict[str, Scalar] = field(default_factory=dict)
    """From heuristics. A name that is no argument is a launch option."""
    block_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Of descriptors, by argument."""
    zeroed: tuple[str, ...] = ()
    """Tensors that the config's `pre_hook` clears before each launch."""


@dataclass(frozen=True)
class Call:
    """All of `jitted[grid](**arguments, **options)`, with no decorator left to run."""

    grid: tuple[int, ...]
    arguments: dict[str, Argument]
    options: dict[str, Scalar]
    zeroed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Launch:
    """Launches that differ only in addresses, contents and float arguments count as one."""

    id: str
    original: Call
    """What the jitted function itself was given, under the config that the program ran."""
    buffers: tuple[Allocation, ...] = ()
    names: tuple[str, ...] = ()
    """The kernel's arguments in order. `original` lacks those left at their default."""
    reads: tuple[str, ...] = ()
    """The parameters that `effects` depend on."""
    effects: tuple[Effect, ...] = ()
    calls: int = 0
    digests: tuple[str, ...] = ()
    """Under an autotuner, what `run` tells this launch by from others of its key."""
    unknown: tuple[str, ...] = ()
    """Integer tensors that the kernel reads and whose values could not be known or kept. Such a
    launch can be compiled, and must not be run."""

    @cached_property
    def _effects(self) -> dict[str, Effect]:
        return {canonical(effect.when): effect for effect in self.effects}

    def blind_spots(self) -> tuple[int, int]:
        """How many integer tensors are unknown, and how many float tensors were guessed."""
        found = [
            leaf.values
            for leaf in leaves(self.original.arguments.values())
            if isinstance(leaf, Tensor)
        ]
        return len(self.unknown), sum(isinstance(one, Floats) and not one.seen for one in found)

    def under(self, config: Config) -> Call:
        """The call that the program would make with this config of stored values."""
        effect = self._effects.get(canonical([config.get(name) for name in self.reads]))
        if effect is None:
            raise InvalidConfig("The capture has no grid for this config.")
        arguments, options = dict(self.original.arguments), dict(self.original.options)
        for name, value in ({k: Scalar(v) for k, v in config.items()} | effect.arguments).items():
            (arguments if name in self.names else options)[name] = value
        for name, block_shape in effect.block_shapes.items():
            if isinstance(old := arguments.get(name), Descriptor):
                arguments[name] = replace(old, block_shape=block_shape)
        return Call(effect.grid, arguments, options, effect.zeroed)


def leaves(arguments: Iterable[Argument]) -> Iterator[Scalar | Tensor | Function]:
    """With tuples opened, and a descriptor's tensor in its place."""
    for argument in arguments:
        if isinstance(argument, Group):
            yield from leaves(argument.items)
        else:
            yield argument.base if isinstance(argument, Descriptor) else argument
