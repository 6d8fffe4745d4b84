import gzip
import itertools
import json
import math
import random

import pytest

from support import ROOT
from tilewright._formats import kernel_tuner
from tilewright._workflows.recordings import load
from tilewright_core.errors import InputError
from tilewright_model import policy, replay, stopping

REAL = ROOT.parent / "shared" / "data" / "recorded-spaces" / "convolution" / "A100.json.gz"
PARAMETERS = {"x": [1, 2, 4, 8, 16, 32], "y": [1, 2, 3, 4, 5, 6], "z": [0, 1, 2, 3]}


def bowl(config):
    if config["x"] * config["y"] > 128:
        return "RuntimeFailedConfig"
    return 1 + (math.log2(config["x"]) - 3) ** 2 + (config["y"] - 4) ** 2 + config["z"] / 2


def cache(parameters=PARAMETERS, time=bowl, **header):
    entries = {}
    for values in itertools.product(*parameters.values()):
        config = dict(zip(parameters, values, strict=True))
        entries[",".join(map(str, values))] = config | {"time": time(config), "compile_time": 500}
    return {
        "device_name": "Card",
        "kernel_name": "bowl",
        "problem_size": [64, 64],
        "tune_params_keys": list(parameters),
        "tune_params": parameters,
        **header,
        "cache": entries,
    }


def one_each(times):
    return cache({"x": list(range(len(times)))}, lambda config: times[config["x"]])


def unfinished(document):
    """As Kernel Tuner leaves a file when its run is interrupted."""
    header = json.dumps(document | {"cache": {}}, indent="")[:-3]
    return header + "".join(f"\n{json.dumps({k: v})[1:-1]}," for k, v in document["cache"].items())


@pytest.fixture
def save(tmp_path):
    def write(content, name="cache.json"):
        content = json.dumps(content) if isinstance(content, dict | list) else content
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def tried(recording, trials, seed=0, **options):
    rounds = list(replay.rounds(recording, trials, seed, **options))
    assert [done.note for done in rounds if done.note] == []
    return [seen.config for done in rounds for seen in done.tried]


@pytest.fixture
def asked(monkeypatch):
    """The problem and count of every call to the policy."""
    calls, propose = [], policy.propose

    def spy(problem, count, strategy):
        calls.append((problem, count))
        return propose(problem, count, strategy)

    monkeypatch.setattr(policy, "propose", spy)
    return calls


def test_json_gives_each_seeds_configs_and_score(cli, save):
    path = save(cache())
    other = save(cache({"x": [8, 64], "y": [4], "z": [0], "w": ["a", "b"]}), "other.json")
    runs = cli.json("replay", path, "--trials", 20, "--seeds", 2, "--history", other)["runs"]
    assert [run["seed"] for run in runs] == [0, 1]
    for run in runs:
        times = [bowl(config) for config in run["configs"]]
        assert len({json.dumps(config) for config in run["configs"]}) == len(times) == 20
        assert run["score"] == pytest.approx(1 / min(t for t in times if isinstance(t, float)))
    assert runs[1]["configs"] == tried(load(path), 20, seed=1, history=[load(other).source()])


def test_the_table_gives_scores_by_budget_and_stops_at_the_spaces_end(inline, save):
    path = save(one_each([8.0] * 10 + [4.0] * 10 + ["InvalidConfig", 2.0]))
    done = inline("replay", path, "--trials", 500, "--seeds", 2, "--strategy", "exhaustive")
    assert "22 configs, 1 failed, best 2 ms" in done.stdout
    rows = [line.split()[:2] for line in done.stdout.splitlines()[-3:]]
    assert rows == [["10", "0.250"], ["20", "0.500"], ["22", "1.000"]]
    assert "seed 1" in done.stderr and "22 recorded configs" in done.stderr


def test_auto_ends_each_run_by_the_stopping_rule_and_says_why(inline, save, monkeypatch):
    path, ends = save(cache()), itertools.cycle([True, False, True])
    monkeypatch.setattr(stopping, "has_settled", lambda results, gains: next(ends))
    options = ("replay", path, "--trials", "auto", "--seeds", 2, "--round-size", 3)
    runs = inline.json(*options)["runs"]
    assert [(len(run["configs"]), run["stopped"]) for run in runs] == [
        (3, "settled"),
        (6, "settled"),
    ]
    done = inline(*options)
    assert "3 to 6" in done.stdout and "6 trials: more trials are unlikely to pay" in done.stderr


def test_lists_come_back_as_recorded(inline, save):
    parameters = {"tile": [[1, 2], [2, 1], "[1, 2]", None], "flag": [True, 1, 1.0]}
    document = cache(parameters, lambda config: 1.0)
    configs = [
        {"tile": tile, "flag": flag} for tile, flag in itertools.product(*parameters.values())
    ]
    document["cache"] = {str(i): config | {"time": 1.0} for i, config in enumerate(configs)}
    run = inline.json("replay", save(document), "--seeds", 1, "--strategy", "exhaustive")["runs"][0]
    assert json.dumps(run["configs"]) == json.dumps(configs)


def test_times_never_asked_for_change_nothing(save):
    before = tried(load(save(cache())), 32)
    rng = random.Random(0)

    def changed(config):
        return bowl(config) if config in before else rng.choice([rng.random(), "InvalidConfig"])

    assert tried(load(save(cache(time=changed))), 32) == before
    # The control: times that were asked for do steer the search.
    assert tried(load(save(cache(time=lambda config: 1 + rng.random()))), 32) != before


def test_the_order_of_the_file_changes_nothing(save):
    document = cache(tune_params={})
    before = load(save(document))
    fastest_first = sorted(document["cache"].items(), key=lambda item: str(item[1]["time"]))
    after = load(save(document | {"cache": dict(fastest_first)}))
    assert tried(after, 30, strategy="random") == tried(before, 30, strategy="random")
    assert after.source() == before.source()


def test_the_policy_gets_recorded_configs_and_only_the_results_it_asked_for(save, asked):
    document = cache()
    document["cache"] = dict(list(document["cache"].items())[::3])
    recording = load(save(document))
    configs = tried(recording, 45, round_size=20, strategy="random")
    assert [count for _, count in asked] == [20, 20, 5]
    for (problem, _), known in zip(asked, [0, 20, 40], strict=True):
        assert [seen.config for seen in problem.observations] == configs[:known]
        assert problem.allowed is recording.rows
    assert all(",".join(map(str, config.values())) in document["cache"] for config in configs)
    assert "RuntimeFailedConfig" in map(bowl, configs)


def test_history_comes_nearest_first_and_keyed_by_content(save, asked):
    far = load(save(cache(problem_size=[4096, 64]))).source()
    near = load(save(cache({"w": [1, 2]}, lambda config: 1.0, problem_size=[64.0, 64, 1]))).source()
    recording = load(save(cache()))
    tried(recording, 1, history=[far, near, far], strategy="random")
    assert asked[0][0].history == (near, far)
    assert near.shape == recording.space.shape != far.shape
    assert load(save(cache(), "renamed.json")).source().key == recording.source().key
    assert load(save(cache(time=lambda config: 2.0))).source().key != recording.source().key


def test_the_score_is_zero_until_a_config_has_run(save):
    recording = load(save(one_each(["CompilationFailedConfig", 4.0, 8.0, 1.0])))
    assert recording.scores(recording.results.values()) == [0, 0.25, 0.25, 1]


@pytest.mark.parametrize(
    "write",
    [
        unfinished,
        lambda document: unfinished(document).removesuffix(",") + "\r\n",
        lambda document: gzip.compress(unfinished(document).encode()),
        lambda document: gzip.compress(json.dumps(document).encode()),
        lambda document: json.dumps(document).encode("utf-8-sig"),
        lambda document: json.dumps(document).encode("utf-16"),
    ],
)
def test_every_form_reads_the_same_and_is_left_as_it_was(save, write):
    path = save(write(cache()), "form")
    before = path.read_bytes()
    assert kernel_tuner.read(path) == kernel_tuner.read(save(cache()))
    assert path.read_bytes() == before


def test_failures_in_every_spelling_and_times_that_are_no_times(save):
    document = one_each([2.5, "2.5", 0, -1, math.nan, math.inf, 1e20, None, "InvalidConfig", 1, 1])
    document["cache"]["0"] |= {"benchmark_time": 250, "verification_time": math.nan}
    document["cache"]["9"]["__error__"] = "RuntimeFailedConfig"
    document["cache"]["10"] = {"x": 10, "GFLOP/s": "CompilationFailedConfig"}
    entries = kernel_tuner.read(save(document)).entries
    assert [entry.time_ns for entry in entries] == [2.5e6] * 2 + [None] * 9
    assert [entries[i].cost_s for i in (0, 2, 10)] == [0.75, 0.5, None]


BAD = {
    "is empty": "",
    "not JSON": "x,time\n1,2\n",
    "cut off, at line": unfinished(cache())[:-9],
    "gzip file that is cut off": gzip.compress(json.dumps(cache()).encode())[:-20],
    "nesting too deep": "[" * 200_000,
    "no `cache`": {"results": []},
    "tune_params_keys": cache(tune_params_keys=3),
    "not an object": cache() | {"cache": {"1": 2}},
    "no value for 'y'": cache() | {"cache": {"1": {"x": 1, "time": 1}}},
    "neither a `time`": one_each([1]) | {"cache": {"0": {"x": 0}}},
    "time '1,5'": one_each([1, "1,5"]),
    "must be finite": cache({"x": [math.nan]}, lambda config: 1),
    "None of its 4 configs": one_each([0, -1, math.nan, "InvalidConfig"]),
    "None of its 0 configs": unfinished(cache() | {"cache": {}}),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_file_is_named_with_its_fault(save, message):
    with pytest.raises(InputError, match=rf"cache\.json .*{message}"):
        load(save(BAD[message]))


def test_the_limit_is_on_the_decompressed_size(save, monkeypatch):
    monkeypatch.setattr(kernel_tuner, "MAX_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        load(save(gzip.compress(json.dumps(cache()).encode() + b" " * (1 << 20))))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--trials", 0], "--trials must be at least 1"),
        (["--seeds", -1], "--seeds must be at least 1"),
        (["--round-size", 0], "--round-size must be at least 1"),
        (["--strategy", "modle"], "Did you mean 'model'?"),
        (["--history", "absent.json"], "absent.json cannot be read"),
    ],
)
def test_bad_options_get_one_line(inline, save, options, message):
    done = inline("replay", save(cache()), *options, "--json", status=2)
    assert done.stdout == ""
    assert message in done.stderr and len(done.stderr.splitlines()) == 1


@pytest.mark.skipif(not REAL.exists(), reason="the recorded spaces in ../shared/data are absent")
def test_a_real_cache():
    entries = json.loads(gzip.decompress(REAL.read_bytes()))["cache"]
    times = {key: e["time"] for key, e in entries.items() if isinstance(e["time"], float)}
    recording = load(REAL)
    assert len(recording.rows) == len(entries) > len(times)
    configs = tried(recording, 24)
    keys = {",".join(map(str, config.values())) for config in configs}
    assert len(keys) == 24 and keys <= entries.keys()
    expected = min(times.values()) / min(times.get(key, math.inf) for key in keys)
    assert recording.scores(map(recording.look_up, configs))[-1] == pytest.approx(expected)
