"""A trained model's estimate of a module's run time."""

import math
from collections.abc import Callable

import numpy as np

from tilewright_core.codec import from_data
from tilewright_core.errors import InputError
from tilewright_core.estimate import DEFAULT_TOP, ESTIMATORS, Cost, Estimate, check_request
from tilewright_model.graph import model_file
from tilewright_model.graph.estimating import table
from tilewright_model.graph.estimating.amounts import format_arrays
from tilewright_model.graph.estimating.schedule import Schedule
from tilewright_model.graph.estimating.training_range import REVISION, TrainingRange
from tilewright_model.graph.estimating.work import Work, work_of
from tilewright_model.graph.program import Graph

_MAX_TEXT = 300


class Estimator:
    def __init__(self, source: model_file.Source, kind: str = ESTIMATORS[0]) -> None:
        check_request(kind, 0)
        model = model_file.read(source)
        self._kind, self._name = kind, model.name
        if table.PART not in model.parts:
            raise InputError(
                f"{model.name} ranks configs, and has learnt no run times. Give "
                "`tilewright graph train` a manifest of HLO files and their times."
            )
        self._experience = _experience(model)
        self._costs: Callable[[Work], table.Costs]
        if kind == "table":
            self._costs = table.load(model).costs
        else:
            from tilewright_model.graph.estimating import network  # The table needs no torch.

            self._costs = network.load(model).costs

    def estimate(self, graph: Graph, top: int = DEFAULT_TOP) -> Estimate:
        check_request(self._kind, top)
        schedule = Schedule(graph)
        work = work_of(schedule)
        with np.errstate(all="ignore"):
            costs = self._costs(work)
        times_ns, time_ns = costs.launches_ns, costs.time_ns
        if not (0 < time_ns < math.inf and (times_ns >= 0).all()):
            raise InputError(f"{self._name} is damaged: it gives {graph.name} no usable time.")
        nodes = work.rows["node"][work.launches].tolist()
        collective = np.array(list(map(schedule.is_collective, nodes)), bool)
        order = np.argsort(-times_ns, kind="stable")

        def cost(launch: int) -> Cost:
            instruction = graph.instructions[nodes[launch]]
            texts = instruction.name, instruction.opcode, format_arrays(instruction.outputs)
            name, opcode, shape, label = (text[:_MAX_TEXT] for text in (*texts, instruction.label))
            executions, own_ns = schedule.executions[nodes[launch]], float(times_ns[launch])
            return Cost(name, opcode, shape, label, executions, own_ns, bool(collective[launch]))

        fallback = costs.fallback
        return Estimate(
            module=graph.name,
            estimator=self._kind,
            time_ns=time_ns,
            overhead_ns=costs.overhead_ns,
            collectives_ns=float(times_ns[collective].sum()),
            costliest=tuple(map(cost, order[:top])),
            others_ns=float(times_ns[order[top:]].sum()),
            fallback_share=None if fallback is None else float(times_ns[fallback].sum() / time_ns),
            notes=tuple(self._experience.doubts(schedule, work, times_ns, time_ns)),
        )


def _experience(model: model_file.Model) -> TrainingRange:
    settings = model.part(table.PART).settings
    if isinstance(revision := settings.get("revision"), int) and revision > REVISION:
        raise InputError(f"{model.name} is from a newer Tilewright; upgrade to use it.")
    try:
        found = from_data(TrainingRange, settings)
        np.array(found.tokens, np.int64).reshape(len(found.tokens))
        if 0 < found.shortest_ns <= found.longest_ns:
            return found
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{model.name} is damaged: it does not say what it learnt from.")
