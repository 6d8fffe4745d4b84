"""Running the search against a recorded space."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tilewright._workflows import recordings
from tilewright._workflows.listener import Listener
from tilewright_core.errors import InputError
from tilewright_core.history import Observation
from tilewright_core.trial_budget import MAX_AUTO_TRIALS, Stop, Trials
from tilewright_core.wording import count
from tilewright_model import strategies
from tilewright_model.replay import Recording, rounds


@dataclass(frozen=True)
class Replayed:
    name: str
    """The graph's, or else the file's."""
    recording: Recording
    runs: list[list[Observation]]
    """For each seed, what was tried, in order."""
    stops: list[Stop]
    """Under `auto`, why each run ended."""


def replay(
    file: Path,
    *,
    trials: Trials,
    seeds: int,
    round_size: int,
    history: Sequence[Path],
    strategy: str,
    graph: str,
    model: Path | None,
    listener: Listener,
) -> Replayed:
    auto, limit = trials == "auto", MAX_AUTO_TRIALS if trials == "auto" else trials
    for option, number in (("--trials", limit), ("--seeds", seeds), ("--round-size", round_size)):
        if number < 1:
            raise InputError(f"{option} must be at least 1, not {number}.")
    strategies.check(strategy, has_prior=bool(model), auto_trials=auto)
    recording, recorded = recordings.space(file, graph, listener.note)
    sources = [source for path in history for source in recordings.history(path, recording)]
    if sources and recording.source() in sources:
        listener.warning(
            "The history includes the replayed space, so the search is told the answer."
        )
    prior = recordings.prior(model, file, recorded, listener.warning) if model else None
    size = len(recording.rows)
    runs: list[list[Observation]] = []
    stops: list[Stop] = []
    said: set[str] = set()
    for seed in range(seeds):
        tried: list[Observation] = []
        stop = Stop.CEILING if limit < size else Stop.EXHAUSTED
        for done in rounds(recording, limit, seed, round_size, sources, strategy, prior):
            tried += done.tried
            share = (seed + len(tried) / min(limit, size)) / seeds
            listener.progress(share, f"seed {seed}: {count(len(tried), 'trial')}")
            if done.note and done.note not in said:
                said.add(done.note)
                listener.warning(done.note)
            if auto and done.has_settled:
                stop = Stop.SETTLED
                break
        score = recording.scores(tried)[-1]
        why = f": {stop.reason}" * auto
        listener.note(f"seed {seed}: {score:.3f} after {count(len(tried), 'trial')}{why}")
        stops += [stop] * auto
        runs.append(tried)
    if not auto and limit > size:
        listener.note(f"The runs stopped at the end of the {count(size, 'recorded config')}.")
    return Replayed(recorded.graph.name if recorded else file.name, recording, runs, stops)
