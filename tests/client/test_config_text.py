import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilewright._io.config_text import parse_config
from tilewright._io.figures import config_text
from tilewright_core.errors import InputError
from tilewright_core.space import Space, completed
from tilewright_core.values import canonical, format_values

VALUES = {
    "BLOCK-M": [16, 32],
    "scale": [1.0, 0.5],
    "split": [False, True],
    "layout": ["1,0", "{0, 1}", "4", "true"],
}
SPACE = Space.of(VALUES)
DEFAULT = {name: values[0] for name, values in VALUES.items()}


@given(st.fixed_dictionaries({name: st.sampled_from(values) for name, values in VALUES.items()}))
def test_a_config_is_read_back_from_every_form_that_is_printed(config):
    answer = {"kernel": "k", "shape": {"m": 1}, "config": config}
    texts = [
        format_values(config),
        config_text(config),
        *map(json.dumps, (config, answer, [answer])),
    ]
    for text in texts:
        assert canonical(completed(SPACE, DEFAULT, parse_config(text))) == canonical(config)


def test_the_default_fills_in_and_the_space_spells():
    found = completed(SPACE, DEFAULT, parse_config(" scale = 1 ;, split=1,"))
    assert repr(found) == repr(DEFAULT | {"split": True})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "one parameter or more"),
        ("scale", "name=value"),
        ("scale=", "name=value"),
        ("scale=1,scale=1", "twice"),
        ("{scale: 1}", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[{}, {}]", "2 entries"),
        ('{"config": null}', "one parameter or more"),
        ('{"scale": {"a": 1}}', "Parameter 'scale'"),
        ('{"scale": NaN}', "finite"),
        ("BLOCK_M=16", "Did you mean 'BLOCK-M'"),
        ("BLOCK-M=17", "values: 16, 32"),
    ],
    ids=range(12),
)
def test_a_bad_config_says_why(text, cause):
    with pytest.raises(InputError, match=cause):
        completed(SPACE, DEFAULT, parse_config(text))
