from collections import defaultdict
from dataclasses import replace

import pytest

from tilewright._formats.heuristic import building
from tilewright_core.errors import InputError


@pytest.mark.system
def test_torch_loads_the_class_and_it_decides_as_the_model_does(toy, tmp_path, monkeypatch):
    import torch
    from torch._inductor.autoheuristic import artifacts
    from torch._inductor.autoheuristic.autoheuristic_utils import AHContext, AHMetadata
    from torch._inductor.autoheuristic.learned_heuristic_controller import (
        LearnedHeuristicController as Controller,
    )

    (tmp_path / "_Toy.py").write_text(building.build(toy.sweeps, {}, "tree", True, 0, 0.01).text)
    monkeypatch.setattr(artifacts, "__path__", [*artifacts.__path__, str(tmp_path)])
    monkeypatch.setattr(Controller, "existing_heuristics", defaultdict(list))
    monkeypatch.setattr(Controller, "heuristics_initialized", False)

    def controller(shape, choices=toy.labels, shared_memory=1234, capability=(8, 0)):
        context = AHContext()
        for key, value in shape.items():
            context.add_feature(key, getattr(torch, value[6:]) if key == "dtype" else value)
        return Controller(AHMetadata(shared_memory, capability, choices, "toy_mm"), context)

    model = building.load(toy.tree.text)
    shapes = [*toy.unseen, toy.unseen[0] | {"m": 10**6}]
    decisions = [controller(shape).get_decision() for shape in shapes]
    assert decisions == [model.choose(shape, toy.labels) for shape in shapes]
    assert decisions[-1] is None and len(set(decisions)) >= 3
    sure, choice = next(pair for pair in zip(shapes, decisions, strict=True) if pair[1])
    assert controller(sure).get_decisions_ranked(2) == model.rank(sure, toy.labels)[:2]
    assert controller(sure, [x for x in toy.labels if x != choice]).get_decision() != choice
    assert controller(sure, capability=(9, 0)).get_decision() is None
    assert controller(sure, shared_memory=99).get_decision() is None
    assert controller({"m": 4}).get_decision() is None


def test_other_results_are_refused(toy):
    with pytest.raises(InputError, match="AutoHeuristic logs"):
        building.build(
            [replace(s, details_json="{}") for s in toy.sweeps], {}, "tree", True, 0, 0.01
        )
