"""A merge of imported results comes to what importing both sides' files into one store does."""

import io
import random
from contextlib import closing

import pytest

from support import query
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Role, Row, to_json
from tilewright_core.person import Person
from tilewright_core.retraction import ForgetRequest
from tilewright_core.trial import Status
from tilewright_db.dump import dump
from tilewright_db.dump.lines import DumpReader
from tilewright_db.dump.load import load
from tilewright_db.engine.database import Database
from tilewright_db.store import SqlStore


def row(x, time_ns=None, m=1, **more):
    return Row(Origin("k", "A100", "csv"), to_json({"m": m}), to_json({"x": x}), time_ns, **more)


class Side:
    def __init__(self, location):
        self.location, self.database = location, Database(location)
        self.store = SqlStore(self.database)
        self.close = self.store.close

    def take(self, *rows, replace=False):
        return self.store.import_rows([rows], replace)

    def dump(self):
        dump.write(self.database, file := io.BytesIO())
        return file.getvalue()

    def load(self, data):
        return load(self.database, DumpReader(io.BufferedReader(io.BytesIO(data)), "dump"))

    def forget(self, **asked):
        self.store.forget(ForgetRequest(apply=True, **asked), Person("", True))

    def view(self, name, columns):
        rows = query(self.location, f"SELECT {columns} FROM {name}")
        return sorted((tuple(one.values()) for one in rows), key=str)

    @property
    def answers(self):
        return self.view("best_configs", "config, median_ns, source")

    @property
    def times(self):
        return sorted(time_ns for [time_ns] in self.view("results", "median_ns"))

    @property
    def whole(self):
        answers = self.view("best_configs", "shape, config, median_ns, trials, source")
        return answers, self.view("results", "shape, config, status, median_ns")


@pytest.fixture
def team(store):
    with closing(Side(store)) as side:
        yield side


@pytest.fixture
def laptop(tmp_path):
    with closing(Side(tmp_path / "laptop.db")) as side:
        yield side


def test_either_way_round_it_is_as_if_one_store_had_imported_every_file(team, laptop, tmp_path):
    rng = random.Random(0)

    def drawn(m):
        x = rng.choice([0, 1, 1.0, 1e16, "é"])
        if rng.random() < 0.25:
            return row(x, m=m, status=rng.choice([Status.WRONG_RESULT, Status.CRASH]))
        time_ns = rng.choice([100.0, 250.5, 3e16])
        return row(x, time_ns, m, samples_ns=(time_ns, 7.0))

    with closing(Side(tmp_path / "one.db")) as one:
        for side in (team, laptop, laptop, team):
            file = [drawn(m) for m in range(150) for _ in range(rng.randrange(3))]
            side.take(*file)
            one.take(*file)
        expected = one.whole
    theirs, ours = laptop.dump(), team.dump()
    assert team.load(theirs).answers_replaced
    laptop.load(ours)
    assert team.whole == laptop.whole == expected
    before = team.dump()
    again = team.load(laptop.dump())
    assert not any([*again.added.values(), again.answers_replaced]) and team.dump() == before


def test_a_time_beats_a_winner_with_none_and_that_beats_a_prediction(team, laptop):
    winner, guess = {"role": Role.WINNER}, {"role": Role.PREDICTED}
    team.take(row(1, 5.0), row(2, m=2, **winner), row(3, m=3, **winner), row(4, m=4, **winner))
    wrong = row(4, m=4, status=Status.WRONG_RESULT)
    laptop.take(row(6, **winner), row(7, m=2, **guess), row(8, m=3, **winner), wrong)
    theirs, ours = laptop.dump(), team.dump()
    team.load(theirs)
    laptop.load(ours)
    kept = [('{"x": 1}', 5.0), ('{"x": 2}', None), ('{"x": 8}', None), (None, None)]
    assert team.answers == laptop.answers == [(*one, "imported") for one in kept]


def test_a_correction_travels_and_takes_only_the_rows_that_it_replaced(team, laptop):
    laptop.take(row(1, 1.2), row(2, 2.0), row(3, 3000.0), row(1, m=2, role=Role.WINNER))
    team.load(mistaken := laptop.dump())
    team.take(row(4, 900.0))
    unaware = team.dump()
    guess = row(5, m=2, role=Role.PREDICTED)
    laptop.take(row(1, 1200.0), row(2, 2000.0), row(3, 3000.0), guess, replace=True)
    assert team.load(laptop.dump()).removed == 3
    assert team.load(mistaken).left_out == laptop.load(unaware).left_out == 3
    for side in (team, laptop):
        assert side.times == [900, 1200, 2000, 3000]
        assert side.answers == [('{"x": 4}', 900, "imported"), ('{"x": 5}', None, "predicted")]


def test_a_retracted_row_does_not_stand_for_its_like_from_a_later_import(team, laptop):
    laptop.take(row(2, 2.0))
    team.take(row(1, 1.0), row(2, 2.0))
    team.forget(kernel="k")
    laptop.take(row(1, 1.0))
    assert team.load(laptop.dump()).added["measurements"] == 1
    assert team.times == [1] and team.answers == [('{"x": 1}', 1, "imported")]
    team.forget(undo=1)
    assert team.times == [1, 2]


def test_an_answer_goes_with_its_rows_though_a_later_import_wrote_it_again(team, laptop):
    team.take(row(1, 1.2))
    laptop.load(team.dump())
    laptop.forget(kernel="k")
    team.take(row(2, status=Status.CRASH))
    team.load(laptop.dump())
    assert team.answers == [(None, None, "imported")]


def test_an_undo_does_not_bring_back_what_was_replaced_meanwhile(team):
    team.take(row(1, 1.2))
    team.forget(kernel="k")
    team.take(row(1, 1200.0), replace=True)
    team.forget(undo=1)
    assert team.times == [1200] and team.answers == [('{"x": 1}', 1200, "imported")]


def test_nor_what_has_been_imported_in_another_unit_meanwhile(team):
    team.take(row(1, 1.2), row(2, 2.0))
    team.forget(kernel="k")
    team.take(row(1, 1200.0), row(2, 2000.0))
    with pytest.raises(InputError, match=r"1\.2 ns.* 1200: .*another unit.*Nothing was changed"):
        team.forget(undo=1)
    assert team.times == [1200, 2000] and team.answers == [('{"x": 1}', 1200, "imported")]


@pytest.mark.parametrize("factor", [1e-3, 1e3, 1e6])
def test_the_same_times_in_another_unit_are_not_blended(team, factor):
    team.take(row(1, 1.1), row(1, 1.05))
    with pytest.raises(InputError, match=r"another unit.*--replace"):
        team.take(row(2, 5.0), row(1, 1.1 * factor), row(1, 0.9 * factor))
    assert team.times == [1.05, 1.1]
    assert team.take(row(1, 1.0), row(2, 2.5), row(3, 3.1), replace=True).removed == 2
    assert team.take(row(1, factor), row(2, 2.5), row(3, 3.2)).rows == 2


def test_nor_are_they_in_a_merge_until_the_wrong_side_is_put_right(team, laptop):
    wrong, right = ([row(1, 1.2 * unit), row(2, 2.0 * unit)] for unit in (1, 1000))
    team.take(*wrong)
    laptop.take(*wrong)
    team.load(laptop.dump())
    laptop.take(*right, replace=True)
    for side, other in ((team, laptop), (laptop, team)):
        before = side.dump()
        with pytest.raises(InputError, match="another unit"):
            side.load(other.dump())
        assert side.dump() == before
    team.take(*right, replace=True)
    laptop.load(team.dump())
    team.load(laptop.dump())
    assert team.times == laptop.times == [1200, 2000]
