from tilewright_core.history import Observation, Source
from tilewright_core.space import Space
from tilewright_model.predict import forest


def test_a_config_that_has_failed_elsewhere_is_never_predicted():
    seen = tuple(Observation({"a": a}, 100.0 * a if a > 3 else None) for a in range(2, 9))
    sources = [Source("eight", seen, {"n": 8})]

    def choice(rule):
        return forest.choose(Space.of({"a": range(1, 9)}, [rule], {"n": 3}), {"a": 8}, sources)

    assert choice("a > n") == {"a": 4}
    assert choice("a <= n") == {"a": 1}
    assert choice("1 < a <= n") is None
