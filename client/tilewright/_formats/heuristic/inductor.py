"""Adds a `LearnedHeuristic` class to a generated module, for PyTorch's Inductor."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tilewright_core.errors import InputError
from tilewright_core.sweep import Sweep

IMPORT = "from torch._inductor.autoheuristic.learnedheuristic_interface import LearnedHeuristic"


@dataclass(frozen=True)
class Identity:
    """What Inductor's controller knows a heuristic by."""

    name: str
    shared_memory: int
    capability: tuple[int, int]


def identify(sweeps: Sequence[Sweep]) -> Identity:
    labelled = all("choice" in one.config for sweep in sweeps for one in sweep.results)
    match next((s.details for s in sweeps if "device_capa" in s.details), None):
        case {
            "name": str(name),
            "shared_memory": int(shared_memory),
            "device_capa": [int(major), int(minor)],
        } if labelled:
            return Identity(name, shared_memory, (major, minor))
    raise InputError(
        "--format inductor needs results imported from AutoHeuristic logs, which give Inductor's "
        f"labels and the device's shared memory; those of {sweeps[0].answer.kernel} are not."
    )


def heuristic_class(identity: Identity) -> str:
    words = re.findall(r"[A-Za-z0-9]+", identity.name)
    major, minor = identity.capability
    name = f"Tilewright{''.join(word.capitalize() for word in words)}Sm{abs(major)}{abs(minor)}"
    return f"""class {name}(LearnedHeuristic):
    def get_name(self):
        return {identity.name!r}

    def check_precondition(self, metadata, context):
        try:
            _CHOOSER.shape(context.context_dict)
        except ValueError:
            return False  # This version of PyTorch describes the operation by other features.
        return (
            metadata.name == self.get_name()
            and metadata.shared_memory == {identity.shared_memory!r}
            and tuple(metadata.device_capa) == {identity.capability!r}
        )

    def get_confidence_threshold(self):
        return _CHOOSER.threshold

    def get_decision(self, context, choices):
        return choose(context.context_dict, choices)

    def get_decisions_ranked(self, context):
        # The controller keeps those that are on offer.
        if not _CHOOSER.familiar(_CHOOSER.shape(context.context_dict)):
            return None
        return rank(context.context_dict, list(_CHOOSER.by_label))
"""
