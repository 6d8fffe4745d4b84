"""The `@kernel` decorator and what it records."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, wraps
from itertools import islice
from numbers import Real
from typing import Any, ParamSpec, TypeAlias, TypeVar

from tilewright_core.errors import InputError, suggestion
from tilewright_core.layouts import LayoutProgram
from tilewright_core.rivals import Rivals
from tilewright_core.space import MAX_VALUES, Space
from tilewright_core.spelling import real, stored
from tilewright_core.target import DEVICE_KINDS, Target
from tilewright_core.timing_modes import modes_named
from tilewright_core.values import Config, Shape, Value, canonical, check_value, format_values

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Parameters = Mapping[str, Iterable[Any]]
Active: TypeAlias = Mapping[str, str] | Callable[[Shape, Target], Mapping[str, str]] | None
Tolerance: TypeAlias = "float | Sequence[Tolerance] | Mapping[Any, Tolerance] | None"
"""One number, or an entry for each result by its position or key."""
_GROUPS: dict[str, tuple[str, ...]] = {"gpu": ("cuda", "hip"), "any": DEVICE_KINDS}


@dataclass(frozen=True, eq=False)
class Kernel:
    """A declared kernel. Calling it calls the decorated function."""

    name: str
    build: Callable[..., Callable[..., Any]]
    space: _Parameters | Callable[[Shape, Target], _Parameters]
    constraints: Sequence[str] | Callable[[Shape, Target], Sequence[str]]
    default: Config | Callable[[Shape, Target], Config]
    inputs: Callable[[Shape, Any], Any]
    reference: Callable[..., Any] | None
    """Without one, results are held to the default config's."""
    compile: Callable[[Shape, Config, Target], bytes] | None
    shape_defaults: Shape
    outputs: tuple[int, ...]
    inplace: tuple[int, ...]
    tolerance: Tolerance
    flops: Callable[[Shape], float] | None
    devices: tuple[str, ...]
    """The kinds of device that it runs on, the preferred first."""
    backend: str
    timing: str
    baseline: Callable[..., Any] | None
    bytes: Callable[[Shape], float] | None
    active: Active = None
    _program: Callable[[Shape, Target], LayoutProgram] | None = None
    """Only a kernel from `tilewright.xla` has one."""
    _rivals: Callable[[Shape, Target], Rivals | None] | None = None
    """Only a captured kernel has them."""
    _parts: Callable[[Shape], Sequence[Any]] | None = None
    """The calls that a shape stands for, if they are several and `inputs` only outlines one."""

    def __call__(self, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        """An answer's config may be given as it is, whatever values the space lists."""
        given = dict(zip(("shape", "config"), args, strict=False)) | kwargs
        # A layout kernel lists only text, and reading its space traces its program.
        if {"shape", "config"} <= given.keys() and not self._program:
            config = as_listed(self, given["shape"], given["config"], *map(Target, self.devices))
            if len(args) > 1:
                args = (args[0], config, *args[2:])
            else:
                kwargs["config"] = config
        return self.build(*args, **kwargs)


def _never_bare(decorator: Callable[_P, _R]) -> Callable[_P, _R]:
    @wraps(decorator)
    def checked(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if args:
            raise InputError(
                "@tw.kernel takes its arguments by name, and needs three: "
                "@tw.kernel(space=..., default=..., inputs=...)."
            )
        return decorator(*args, **kwargs)

    return checked


@_never_bare
def kernel(
    *,
    space: _Parameters | Callable[[Shape, Target], _Parameters],
    default: Config | Callable[[Shape, Target], Config],
    inputs: Callable[[Shape, Any], Any],
    reference: Callable[..., Any] | None = None,
    constraints: Sequence[str] | Callable[[Shape, Target], Sequence[str]] = (),
    active: Active = None,
    compile: Callable[[Shape, Config, Target], bytes] | None = None,
    shape_defaults: Shape | None = None,
    outputs: Sequence[int] = (),
    inplace: Sequence[int] = (),
    tolerance: Tolerance = None,
    flops: Callable[[Shape], float] | None = None,
    bytes: Callable[[Shape], float] | None = None,
    baseline: Callable[..., Any] | None = None,
    timing: str = "",
    device: str | Sequence[str] = "cpu",
    backend: str = "",
    name: str | None = None,
    sources: Sequence[str] = (),
) -> Callable[[Callable[..., Callable[..., Any]]], Kernel]:
    """Declares a tunable kernel. The function takes `(shape, config)` and returns what is timed.

    It stands at the top level of a file, and may be called many times for one config. It raises
    `InvalidConfig` for a config that cannot work. If the callable that it returns has a method
    `bind(*args)`, that is called first, and the callable of no arguments that it gives is timed.

    Below, `shape` and `config` are dicts, and `target` is a `Target`.

    Args:
        space: Each parameter's values, or `fn(shape, target)` that returns them. A value is an int,
            float, bool or string; None; a tuple; a dtype of torch, Triton or NumPy; or an enum's
            member. Your functions get it as listed. Answers hold the last four kinds as `py:None`,
            `py:(64,32)`, `py:torch.float16` and `py:Mode.FAST`, but a member of an `IntEnum` or a
            `StrEnum` as its value.
        default: The config to beat, or `fn(shape, target)` that returns it.
        inputs: `fn(shape, rng)` that returns the arguments of the timed callable: NumPy arrays,
            torch tensors, scalars, and lists or dicts of them. Draw them with both signs, from
            `rng` (a NumPy `Generator`) or from torch's or NumPy's global generator, which is seeded
            for you. They keep their strides and aliasing. For a GPU, tensors may be made on
            `"cuda"`, and other arrays are moved there: `ml_dtypes`' bfloat16 and 8-bit floats
            become torch's, and negative strides a dense copy. Pack 4-bit values into `uint8`,
            `int32` or `torch.float4_e2m1fn_x2`.
        reference: Takes those arguments, less the `outputs`, and returns the right result or a
            tuple of results. It may compute in any precision; cast a result down if no argument has
            the kernel's type. Without it, results must agree with the default config's, and the job
            stops if the default fails, gives no result or disagrees with itself.
        constraints: Expressions over parameters and shape keys that a config must meet, or
            `fn(shape, target)` that returns them. They may use numbers, strings, arithmetic, bit
            operations, comparisons, `in [...]`, `is None`, indexing, `and`, `or`, `not`, `x if c
            else y`, `min`, `max`, `abs`, `cdiv` (division rounded up), and listed values such as
            `tl.float32` or `Mode.FAST`. They are parsed, never executed. A division by zero rules
            the config out.
        active: For a parameter that matters only sometimes, an expression that says when, as in
            `{"atomic": "split_k > 1"}`; or `fn(shape, target)` that returns such a dict. Elsewhere
            the parameter keeps the default's value (or its first, if the shape's space lacks that),
            whatever `--try` or `--config` gives it. A comparison that names an inactive parameter
            fails, but each side of an `or` stands by itself. Conditions may not form a circle.
        compile: `fn(shape, config, target) -> bytes`, run without the device and perhaps on another
            host. The bytes reach the decorated function as its third argument.
        shape_defaults: Values for shape keys that the user leaves out, such as `{"dtype":
            "float64"}`.
        outputs: Positions of arguments that the callable overwrites with its results. Each may be a
            list or dict of arrays. They are filled with NaN first, unless they overlap an input.
        inplace: Positions of arguments that the callable reads and updates. With either list, the
            reference returns a result for each of `outputs` and then each of `inplace`, and is not
            compared with what the callable returns.
        tolerance: The error allowed, in place of what rounding explains. A float element must meet
            `abs(got - want) <= tolerance * (abs(want) + rms(want))`, and an integer or an e8m0
            exponent `abs(got - want) <= tolerance`. One number covers every float result, or a lone
            integer result. A list or dict gives results their own, by their position among the
            results or their key: `[1, None]`, `{0: 1}`, `{"q": 1}` or `{1: {"q": 1}}`.
        flops: `fn(shape)` that counts the floating-point operations of one call, for GFlop/s in
            `bench` and reports.
        bytes: `fn(shape)` that counts the bytes that one call must read and write, for GB/s.
        baseline: What the kernel is to replace, such as `torch.matmul`. It takes the arguments that
            `reference` takes, and is timed beside the finalists for the answer's `baseline_ns`. Its
            results are not judged and it never wins. If it fails, it alone drops out.
        timing: The timing mode for a job that names none: `warm`, `cold`, `graph`, `graph-cold` or
            `device`. By default `cold` on a GPU, and `warm` on a CPU and for JAX.
        device: `cpu`, `cuda`, `hip` or `tpu`; a list of them, the preferred first; `gpu`; or `any`.
            On a GPU, arrays reach the callable and the reference as torch tensors.
        backend: `jax` for a callable that takes and returns JAX arrays, in any pytree. It may
            donate arguments, but not together with `bind`, and has no `outputs` or `inplace`. An
            array that is already committed to the device keeps its layout.
        name: The name that results are stored under. By default the function's.
        sources: Data files to send to the workers with the kernel's file, written as literal
            strings. What is imported or named only under `if __name__ == "__main__"` or
            `TYPE_CHECKING` is not sent unless it is listed here.

    Returns:
        The decorator. The kernel that it makes can be given to `tune`, `best` and the rest, or
            called like the function, with an answer's config as it is. To turn stored values back,
            such a call gives a `space` function targets that have only a `kind`. The kernel has the
            function as `build`, `device` as the tuple `devices`, and the other arguments but
            `sources` under their own names.
    """
    del sources  # Read from the file's text when it is bundled, since nothing imports it there.
    devices = _GROUPS.get(device, (device,)) if isinstance(device, str) else tuple(device)
    if not devices or set(devices) - set(DEVICE_KINDS):
        raise InputError(f"device={device!r} is not one of {', '.join([*DEVICE_KINDS, *_GROUPS])}.")
    if "tpu" in devices and not backend:
        if device == "any":
            raise InputError(
                "device='any' is for JAX kernels, and needs backend='jax'. For others, list the "
                "kinds, as in device=['cuda', 'hip', 'cpu']."
            )
        raise InputError("A kernel for a TPU needs backend='jax'.")
    if not _is_tolerance(tolerance):
        raise InputError(
            f"tolerance={tolerance!r:.60} must be zero or more, or a list or dict of such numbers."
        )
    optional = {"reference": reference, "baseline": baseline, "flops": flops, "bytes": bytes}
    for label, function in {"inputs": inputs, **optional}.items():
        if not callable(function) and (function is not None or label not in optional):
            raise InputError(f"{label}= must be a function, not {function!r:.60}.")
    if timing:
        modes_named(timing)
    written = [*outputs, *inplace]
    if len(set(written)) < len(written) or not all(type(i) is int and i >= 0 for i in written):
        raise InputError("outputs= and inplace= list distinct argument positions, counted from 0.")
    defaults = {
        k: check_value(v, f"The default for {k!r}") for k, v in (shape_defaults or {}).items()
    }

    def declare(build: Callable[..., Callable[..., Any]]) -> Kernel:
        return Kernel(
            name=str(check_value(name or build.__name__, "The kernel's name")),
            build=build,
            space=space,
            constraints=constraints,
            active=active,
            default=default,
            inputs=inputs,
            reference=reference,
            compile=compile,
            shape_defaults=defaults,
            outputs=tuple(outputs),
            inplace=tuple(inplace),
            tolerance=tolerance,
            flops=flops,
            devices=devices,
            backend=backend,
            timing=timing,
            baseline=baseline,
            bytes=bytes,
        )

    return declare


def _is_tolerance(value: object) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(_is_tolerance, value.values() if isinstance(value, Mapping) else value))
    return value is None or (isinstance(value, Real) and float(value) >= 0)


# These are not methods, since whatever a Kernel offers is public.


def space_for(kernel: Kernel, shape: Shape, target: Target) -> Space:
    parameters = kernel.space(shape, target) if callable(kernel.space) else kernel.space
    rules = (
        kernel.constraints(shape, target) if callable(kernel.constraints) else kernel.constraints
    )
    space = Space.of(parameters, rules, shape)
    active = kernel.active(shape, target) if callable(kernel.active) else kernel.active
    if active is None:
        return space
    return space.where(active, default_for(kernel, shape, target, space))


def default_for(kernel: Kernel, shape: Shape, target: Target, space: Space) -> dict[str, Value]:
    """The default config. It may break this shape's constraints; the caller checks that."""
    given = kernel.default(shape, target) if callable(kernel.default) else kernel.default
    return space.canonical(_whole_config(kernel, given, space))


def _whole_config(kernel: Kernel, given: object, space: Space) -> dict[str, Value]:
    if not isinstance(given, Mapping):
        raise InputError(f"The default must be a dict of parameter values, not {given!r:.60}.")
    for name in given:
        if name not in space.names:
            raise InputError(
                f"The default sets {name!r}, which is not a parameter."
                + suggestion(str(name), space.names)
            )
    config = {}
    for parameter in space.parameters:
        if parameter.name not in given:
            raise InputError(f"The default gives no value for parameter {parameter.name!r}.")
        value = stored(given[parameter.name], f"The default for {parameter.name!r}")
        # Take the space's own spelling, so that a default of 1 finds a listed 1.0.
        equal = [listed for listed in parameter.values if listed == value]
        if equal and not any(type(listed) is type(value) for listed in equal):
            value = equal[0]
        if not equal and not callable(kernel.space):
            raise InputError(
                f"The default sets {parameter.name}={value!r}, which is not among that "
                "parameter's values. Add it to the space."
            )
        config[parameter.name] = value
    return config


def as_listed(kernel: Kernel, shape: Shape, config: Config, *targets: Target) -> Config:
    """Turns stored values back into those that the space lists, such as tuples and dtypes."""
    with suppress(TypeError):  # A direct call may give anything for a shape or a config.
        listed = _listed(kernel, tuple({**kernel.shape_defaults, **shape}.items()), targets)
        turned = {
            name: listed[key]
            if isinstance(v, Value) and (key := (name, type(v), v)) in listed
            else real(v)
            for name, v in {**config}.items()
        }
        if any(turned[name] is not config[name] for name in turned):
            return turned
    return config


@lru_cache(maxsize=64)
def _listed(
    kernel: Kernel, shape: tuple[tuple[str, Value], ...], targets: tuple[Target, ...]
) -> dict[tuple[str, type, Value], Any]:
    listed: dict[tuple[str, type, Value], Any] = {}
    for target in targets:
        # A space that asks the device cannot be read where there is none, as in a builder.
        with suppress(Exception):
            space = kernel.space(dict(shape), target) if callable(kernel.space) else kernel.space
            for name, values in space.items():
                if isinstance(values, Iterator) and not callable(kernel.space):
                    continue  # Reading it would use it up.
                for value in islice(values, MAX_VALUES):
                    plain = stored(value, name)
                    # NumPy's numbers become Python's, which is what compilers and `range` take.
                    if type(value) is not type(plain) and type(value).__module__ != "numpy":
                        listed.setdefault((name, type(plain), plain), value)
    return listed


def with_program(kernel: Kernel, program: Callable[[Shape, Target], LayoutProgram]) -> Kernel:
    return replace(kernel, _program=program)


def program_of(kernel: Kernel) -> Callable[[Shape, Target], LayoutProgram] | None:
    return kernel._program


def with_rivals(kernel: Kernel, rivals: Callable[[Shape, Target], Rivals | None]) -> Kernel:
    return replace(kernel, _rivals=rivals)


def with_parts(kernel: Kernel, parts: Callable[[Shape], Sequence[Any]]) -> Kernel:
    return replace(kernel, _parts=parts)


def parts_of(kernel: Kernel) -> Callable[[Shape], Sequence[Any]] | None:
    return kernel._parts


def has_rivals(kernel: Kernel) -> bool:
    return kernel._rivals is not None


def rivals_for(
    kernel: Kernel, shape: Shape, target: Target, space: Space, default: dict[str, Value]
) -> Rivals | None:
    """The default first, and none that the constraints prune. None if only the default is left."""
    if not (given := kernel._rivals and kernel._rivals(shape, target)):
        return None
    listed = [_whole_config(kernel, config, space) for config in given.configs]
    for config in listed:
        if space.row(config) is None:
            raise InputError(f"The autotuner's {format_values(config):.300} is not in the space.")
    kept = {canonical(one): one for one in [default, *filter(space.allows, listed)]}
    return Rivals(tuple(kept.values()), given.picked) if len(kept) > 1 else None
