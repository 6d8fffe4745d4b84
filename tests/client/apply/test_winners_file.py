import json
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilewright._formats.winners import added_to
from tilewright._runtime.apply import winners
from tilewright_core.errors import InputError

ONE = winners.WinnerEntry(
    "k",
    "autotuned",
    "f00",
    "GPU \N{MICRO SIGN}",
    "triton 3",
    {"n": 0},
    {"B": 8},
    ["a"],
    [0],
    {"B": 4},
    1.5,
)
TEXT = winners.text_of([ONE, replace(ONE, key={}, launches=[], speedup=None)])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_reads_back_however_it_was_saved(tmp_path, encoding):
    edited = json.dumps(json.loads(TEXT), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (path := tmp_path / "w.json").write_bytes(edited.encode(encoding))
    assert winners.text_of(winners.read(path)) == TEXT


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version 2.*Upgrade"),
        ('"version": 1', '"version": "1"', "needs a version number"),
        ("tilewright-winners", "other", "not a winners file"),
        ("\n]}", "", "damaged"),
        ('"source": "f00", ', "", "winner 1 has no source"),
        ('"autotuned"', '"other"', "for its kind"),
        ('{"B": 8}', '{"B": [8]}', "its config's 'B'"),
        ('["a"]', "[1]", "for its launches"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_and_is_not_replaced(tmp_path, old, new, cause):
    (path := tmp_path / "w.json").write_text(TEXT.replace(old, new))
    with pytest.raises(InputError, match=cause):
        winners.read(path)
    with pytest.raises(InputError, match="nothing was written"):
        added_to(path, [ONE], [])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=60)
@given(st.sampled_from(list(vars(ONE))), JSON)
def test_any_value_in_any_field_is_read_or_refused(tmp_path_factory, name, value):
    data = json.loads(TEXT)
    data["winners"][0][name] = value
    (path := tmp_path_factory.getbasetemp() / "any.json").write_text(json.dumps(data))
    with suppress(InputError):
        assert winners.read(path)[0].place


def test_exporting_again_keeps_what_the_new_winners_do_not_cover(tmp_path):
    old = [ONE, replace(ONE, launches=["b"]), replace(ONE, device="other")]
    (path := tmp_path / "w.json").write_text(winners.text_of(old))
    changes = []
    path.write_text(added_to(path, [replace(ONE, config={"B": 16}, launches=["a", "c"])], changes))
    found = [(one.device[:3], one.launches, one.config["B"]) for one in winners.read(path)]
    assert found == [("GPU", ["b"], 8), ("GPU", ["a", "c"], 16), ("oth", ["a"], 8)]
    assert changes == [f"{path}: kept 2 of its winners, replaced 1 and added 0."]
