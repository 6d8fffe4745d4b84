import pytest

from tilewright_core.target import matching

DEVICES = [("cuda", "A100"), ("cuda", "A100 80GB"), ("", "K20X"), ("cpu", "EPYC"), ("cuda", "A100")]


@pytest.mark.parametrize(
    ("wanted", "models"),
    [
        ("", ["A100", "A100 80GB", "EPYC", "K20X"]),
        ("CUDA", ["A100", "A100 80GB"]),
        ("a100", ["A100"]),
        ("80gb", ["A100 80GB"]),
        ("tpu", []),
    ],
)
def test_a_device_is_named_by_kind_whole_name_or_part(wanted, models):
    assert matching(DEVICES, wanted) == models
