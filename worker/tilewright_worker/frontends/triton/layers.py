"""A user's kernel taken apart: the jitted function, and the decorators round it."""

from collections.abc import Callable, Sequence
from typing import Any

import triton
from triton.runtime import Autotuner, Heuristics, KernelInterface

from tilewright_core.errors import InputError, InvalidConfig
from tilewright_core.spelling import stored_config
from tilewright_core.values import Config
from tilewright_worker.frontends.triton import listed, options

Hook = Callable[[dict[str, Any]], object]


class Layers:
    def __init__(self, kernel: Any, own_configs: bool) -> None:
        """`own_configs` says that the space is the autotuner's list."""
        self.kernel: Any = kernel
        self._wrappers: list[Any] = []
        while isinstance(kernel, Autotuner | Heuristics):
            self._wrappers.append(kernel)
            kernel = kernel.fn
        if not isinstance(kernel, KernelInterface):
            raise InputError(
                "The first argument must be a function under @triton.jit, with or without "
                f"@triton.autotune and @triton.heuristics, not {kernel!r:.60}."
            )
        self.jit: Any = kernel
        self.name: str = kernel.fn.__name__
        self.arguments: list[str] = list(kernel.arg_names)
        tuners = [wrapper for wrapper in self._wrappers if isinstance(wrapper, Autotuner)]
        self.tuner: Any = tuners[0] if tuners else None
        self._check_tuners(tuners, own_configs)
        self.rows = listed.rows(tuners[0].configs, kernel.fn) if own_configs else []
        self._stored = list(map(stored_config, self.rows))
        self.has_callbacks = len(self._wrappers) > len(tuners) or any(self._hooks())
        """Whether code of the user's sees every keyword of a launch."""

    def _hooks(self) -> list[Hook | None]:
        return [config.pre_hook for config in self.tuner.configs] if self.tuner else []

    def _check_tuners(self, tuners: Sequence[Any], own_configs: bool) -> None:
        if len(tuners) > 1:
            raise InputError(f"{self.name} has two @triton.autotune decorators; keep one.")
        if own_configs and not tuners:
            raise InputError(
                f"{self.name} has no @triton.autotune to take configs from: give space=."
            )
        if tuners and (tuners[0].user_defined_pre_hook or tuners[0].user_defined_post_hook):
            raise InputError(
                f"The @triton.autotune of {self.name} has its own pre_hook or post_hook, which "
                "Triton runs only while it benchmarks. Tilewright restores changed arguments "
                f"itself: pass {self.name}.fn with a space=, and declare them with inplace=."
            )
        if not own_configs and len(set(self._hooks())) > 1:
            raise InputError(
                f"The configs of {self.name} have different pre_hooks, so a config from space= "
                "has no known one. Leave space= out, or give them all the same hook."
            )

    def hook(self, config: Config) -> Hook | None:
        hooks = self._hooks()
        return hooks[self._position(config) or 0] if hooks else None

    def _position(self, config: Config) -> int | None:
        """Where the autotuner lists it."""
        row = stored_config(config)
        return self._stored.index(row) if row in self._stored else None

    def apply(
        self,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        tuned: Config,
        hook: Hook | None,
        screen: Config | None = None,
        zero: bool = True,
    ) -> dict[str, Any]:
        """Does what the decorators would, with the autotuner's choice fixed at `tuned`.

        Returns the launch's keywords. The config `screen` is first put to `early_config_prune`.
        """
        named = dict(zip(self.arguments, args, strict=False))
        if clash := tuned.keys() & {*named, *kwargs}:
            raise InputError(
                f"The launch of {self.name} passes {min(clash)}, which is being tuned. "
                "Leave it out: the config supplies it."
            )
        kwargs = {**kwargs} if self.tuner else {**kwargs, **tuned}
        for wrapper in self._wrappers:
            if wrapper is self.tuner:
                if screen is not None and wrapper.early_config_prune:
                    self._screen(screen, named, kwargs)
                kwargs |= tuned
                everything = named | kwargs
                if hook:
                    hook(everything)
                for name in wrapper.reset_to_zero if zero else ():
                    everything[name].zero_()
                continue
            for name, rule in wrapper.values.items():
                if name in tuned:
                    raise InputError(f"{name} is both tuned and set by @triton.heuristics.")
                kwargs[name] = rule(named | kwargs)
        return kwargs

    def as_config(self, config: Config) -> Any:
        """The autotuner's own `triton.Config`, or a new one if it does not list this."""
        if (position := self._position(config)) is not None:
            return self.tuner.configs[position]
        return triton.Config(**options.config_arguments(config))

    def _screen(self, config: Config, named: dict[str, Any], kwargs: dict[str, Any]) -> None:
        ours = self.as_config(config)
        offered = [*self.tuner.configs, *[ours] * (self._position(config) is None)]
        kept = self.tuner.early_config_prune(offered, named, **kwargs)
        if ours.all_kwargs() not in [other.all_kwargs() for other in kept]:
            raise InvalidConfig("The kernel's early_config_prune drops it.")
