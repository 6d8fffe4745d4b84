"""The page as a browser shows it."""

import gc
import html
import json
import os
import re
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest
from PIL import Image

import tilewright as tw
from support import need
from support.simulated import Simulated
from tilewright._report import answers, compare, drawing, failures, page, search, spread, why
from tilewright._report.blocks import Column, Plot
from tilewright._report.setup import arrange
from tilewright._workflows.results import gather
from tilewright_core.answer import Query
from tilewright_core.imported import Origin, Row, to_json
from tilewright_core.job import JobRequest
from tilewright_core.trial import TrialKind
from tilewright_db.engine.database import Database
from tilewright_db.store import SqlStore
from tilewright_server.coordinator import Coordinator

MARKUP = '<script>document.title="ran"</script><img src=x>$\\frac{$ {{7*7}} 行列'
PROBE = """<iframe src="page.html" style="width: 900px"></iframe><script>
onload = () => {
  const page = frames[0].document, texts = nodes => [...nodes].map(node => node.textContent);
  document.body.textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    tags: [...new Set([...page.querySelectorAll("*")].map(node => node.localName))],
    headings: texts(page.querySelectorAll("h2")),
    rows: [...page.querySelectorAll("tbody tr")].map(row => texts(row.cells)),
    plots: [...page.images].map(image => [image.alt, image.naturalWidth]),
    sources: [...page.querySelectorAll("[src], [href]")].map(
      node => (node.getAttribute("src") || node.getAttribute("href")).slice(0, 5)),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};</script>"""


def browse(folder):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "Chromium")
    (folder / "probe.html").write_text(PROBE)
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-quic"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={folder / 'profile'}", (folder / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
    assert all(width for _, width in seen["plots"]) and seen["overflow"] <= 0
    assert set(seen["sources"]) <= {"data:", "#sect"} and "script" not in seen["tags"]
    return seen


def setups(db):
    return arrange(gather(Query(), db, None).records)


def imported(db, rows):
    with closing(SqlStore(Database(db))) as store:
        store.import_rows([rows])
    return setups(db)


def test_a_job_shows_its_answers_first_then_how_and_why(cli, tuner):
    found = tuner(cli.db, trials=30, cold=True)
    files = cli.json("report", "--job", 1, "--out", "page.html", "--png")["files"]
    seen = browse(cli.folder)
    titles = [heading.partition(" fake")[0] for heading in seen["headings"]]
    assert titles == ["Answers", "How the search went", "Why"]
    for answer, row in zip(found, seen["rows"], strict=False):
        assert f"tile={answer.shape['m']}" in row[1] and "order=columns" in row[1]
        assert f"order=rows→columns tile=1→{answer.shape['m']}" in row[2]
        assert row[4].startswith(f"{answer.speedup:.2f}\N{MULTIPLICATION SIGN} (")
    names = "speed-up heat-map-speed-up heat-map-time progress predictions time importance"
    names += " parameters correlations"
    assert files == ["page.html", *(f"page-plots/{name}.png" for name in names.split())]
    assert len(seen["plots"]) == len(files) - 1
    assert all(Image.open(cli.folder / file).width == 1500 for file in files[1:])
    assert "The 3 spaces have 108 valid configs, of which 83.3% were tried." in seen["text"]


def test_names_and_messages_stay_text(cli):
    origin = Origin(MARKUP, MARKUP, MARKUP)
    rows = [
        Row(
            origin,
            to_json({MARKUP: size}),
            to_json({MARKUP: MARKUP * (1 + i % 2), "i": i}),
            9.0 + i,
        )
        for size in (1, 2)
        for i in range(14)
    ]
    message = f"\x1b[31m</td></table>{MARKUP}"
    rows.append(
        Row(origin, to_json({MARKUP: 1}), to_json({"i": 99}), None, "crash", message=message)
    )
    imported(cli.db, rows)
    (cli.folder / "matplotlibrc").write_text("text.usetex: True")
    assert "Warning" not in cli("report", "--out", "page.html").stderr
    seen = browse(cli.folder)
    assert seen["title"] == f"{MARKUP} · Tilewright"
    assert ["crash", "1", f"</td></table>{MARKUP}"] in [row[:3] for row in seen["rows"]]


def test_two_devices_stand_side_by_side(store, tuner):
    tuner(store, "Slow CPU", 3, strategy="exhaustive", shapes=[(8, 4), (8, 8), (16, 4)])
    tuner(store, "Fast CPU", strategy="exhaustive", shapes=[(8, 4), (8, 8), (4, 4)])
    both = setups(store)
    [(slow, fast)] = compare.pairs(both, None)
    assert compare.pairs(both, ("fast", "slow cpu")) == [(fast, slow)]
    with drawing.house_style():
        headlines, table, _ = compare.section(slow, fast).blocks
    assert [figure for figure, _ in headlines.items] == ["2", "3.00\N{MULTIPLICATION SIGN}", "2"]
    assert table.rows[0][1:3] == ("9.6 µs", "3.2 µs")
    assert failures.table(fast).rows[0][:3] == ("crash", "6", "It crashed.")


def test_a_comparison_is_of_one_kernel_and_times_the_other_devices_winner(tmp_path):
    def rows(kernel, device, *times):
        origin = Origin(kernel, device, "tool")
        return [Row(origin, '{"n":1}', to_json({"x": x}), time) for x, time in enumerate(times)]

    given = [*rows("k", "GPU 1", 10.0, 20.0), *rows("k", "GPU 2", 30.0, 20.0)]
    found = imported(tmp_path / "a.db", given + rows("other", "GPU 2", 5.0))
    for order in (found, found[::-1]):
        [(a, b)] = compare.pairs(order, ("GPU 1", "GPU"))
        assert (a.subject, b.subject) == ("k on GPU 1", "k on GPU 2")
    with drawing.house_style():
        table = compare.section(a, b).blocks[1]
    assert table.columns[4] == Column("A's winner on B", "number")
    assert table.rows[0][4] == "1.50\N{MULTIPLICATION SIGN}"


def test_what_cannot_be_reported_is_refused_and_leaves_no_page(inline, tuner):
    assert "no database" in inline("report", "--out", "a.html", status=1).stderr.lower()
    tuner(inline.db, trials=2, strategy="random")
    for arguments, status, cause in [
        (["fkae"], 1, "Did you mean 'fake'"),
        (["--job", 5], 2, "no job 5"),
        (["--compare", "Test", "H100"], 2, "fake on Test CPU"),
        (["--out", inline.db], 2, "a database's file"),
    ]:
        assert cause in inline("report", "--out", "a.html", *arguments, status=status).stderr
    assert not (inline.folder / "a.html").exists()


def test_a_program_gets_the_paths_and_the_notes(tmp_path, tuner):
    db, out = tmp_path / "a.db", tmp_path / "a.html"
    tuner(db, trials=3, strategy="random", shapes=[(8, 4)])
    with pytest.warns(UserWarning, match="no results for m=9"):
        first, *plots = tw.report("fake", ["8x4x4", "9x9x9"], out=str(out), png=True, db=db)
    assert first == out and "no results for m=9" in out.read_text()
    assert plots and sorted(plots) == sorted((tmp_path / "a-plots").iterdir())
    for options, cause in [({"compare": "ab"}, "two names"), ({"device": "Z80"}, "Z80")]:
        with pytest.raises(tw.InputError, match=cause):
            tw.report("fake", out=tmp_path / "b.html", db=db, **options)
    assert gc.isenabled() and not (tmp_path / "b.html").exists()


def test_a_report_and_an_export_name_the_same_fastest_config(inline):
    def time_ns(shape, config):
        times = {1: (400, 400), 2: (100, 200), 3: (110, 110), 4: (300, 300)}
        searched, confirmed = times[config["x"]]
        return confirmed if worker.leases[-1].kind is TrialKind.CONFIRM else searched

    def agreed():
        [setup] = setups(inline.db)
        shown = {setup.configs[text]["x"]: time for text, time in setup.times[0].items()}
        inline("export", "fake", "--format", "t4", "--out", out := f"{len(shown)}.json")
        results = json.loads((inline.folder / out).read_text())["results"]
        exported = {r["configuration"]["x"]: r["measurements"][0]["value"] * 1e6 for r in results}
        assert shown == pytest.approx(exported)
        return min(shown, key=shown.get), len(shown)

    worker = Simulated(time_ns, {"x": [1, 2, 3, 4]}, libraries={"blas": "old"})
    request = JobRequest("fake", ({"m": 1},), strategy="exhaustive")
    with closing(Coordinator(Database(inline.db))) as coordinator:
        # The search was lucky with x=2.
        [answer] = worker.run(coordinator, request)
        assert answer.config == {"x": 3} and agreed() == (3, 4)
        worker.libraries = {"blas": "new"}
        worker.run(coordinator, replace(request, trials=2))
        assert agreed()[1] < 4


ORIGIN = Origin("odd", "gpu", "tool")
ODD = {
    "one time": [Row(ORIGIN, to_json({"m": 1}), to_json({"a": 1}), 5.0)],
    "only failures": [Row(ORIGIN, to_json({"m": 1}), to_json({"a": 1}), None, "timeout")],
    "no times": [Row(ORIGIN, to_json({"m": m}), to_json({"a": 1}), role="winner") for m in (1, 2)],
    "equal times": [
        Row(ORIGIN, to_json({"m": m}), to_json({"a": a}), 5.0) for m in (1, 2) for a in range(15)
    ],
    "ragged": [
        Row(ORIGIN, to_json({"m": m, "nk"[m % 2]: m}), to_json({"ab"[a % 2]: a or "x"}), 10.0**a)
        for m in range(30)
        for a in range(m % 7 + 1)
    ],
    "scattered": [
        Row(ORIGIN, to_json({"m": i, "n": i * 7 % 50, "k": i % 9}), to_json({"a": 1}), 1.0 + i)
        for i in range(50)
    ],
}
PLOTS = {
    "one time": [],
    "only failures": [],
    "no times": [],
    "equal times": ["parameters", "run-times"],
    "ragged": ["importance", "parameters", "run-times"],
    "scattered": ["heat-map-time", "run-times"],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", ODD)
def test_odd_data_gets_the_plots_that_it_can(tmp_path, case):
    [setup] = imported(tmp_path / "a.db", ODD[case])
    with drawing.house_style():
        blocks = [*answers.blocks(setup, 10**6, True), *search.blocks(setup), *why.blocks(setup)]
        blocks.append(spread.plot(setup))
    assert [block.name for block in blocks if isinstance(block, Plot)] == PLOTS[case]


def test_a_long_table_is_cut_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_ANSWER_CHARACTERS", 5000)
    rows = [Row(ORIGIN, to_json({"m": m}), to_json({"a": 1}), role="winner") for m in range(100)]
    sections = page.sections(imported(tmp_path / "a.db", rows), None, [])
    text = page.html("odd", sections, 0, [])
    left_out = int(re.search(r"no room for (\d+) further rows", text)[1])
    assert left_out and text.count('<td class="code">a=1') == 100 - left_out


def test_toolchains_of_one_device_are_told_apart(tmp_path, tuner):
    for toolchain in ("gcc 12, numpy 2", "gcc 13, numpy 2"):
        tuner(tmp_path / "a.db", toolchain=toolchain, trials=3, strategy="random", shapes=[(8, 4)])
    sections = page.sections(setups(tmp_path / "a.db"), ("gcc 12", "gcc 13"), [])
    subjects = [
        "fake, A: gcc 12, B: gcc 13",
        "fake on Test CPU (gcc 12)",
        "fake on Test CPU (gcc 13)",
    ]
    assert [section.subject for section in sections[:3]] == subjects
    assert {"progress-12.png", "progress-13.png"} <= page.pictures(sections).keys()


def test_the_headline_counts_trials_as_the_answers_do(tmp_path):
    who = Simulated(
        lambda _, c: 100 - c["x"] // 2, {"x": range(6)}, binary=lambda c: f"{c['x'] // 2}"
    )
    with closing(Coordinator(Database(db := tmp_path / "a.db"))) as coordinator:
        [answer] = who.run(coordinator, JobRequest("fake", ({"m": 1},), strategy="exhaustive"))
    [setup] = setups(db)
    figures = {meaning: figure for figure, meaning in next(answers.blocks(setup, 1, False)).items}
    assert (answer.trials, figures["trials"], figures["identical builds, not timed"]) == (
        3,
        "3",
        "3",
    )


def test_a_label_has_a_hash_only_where_two_shapes_would_look_alike(tmp_path):
    shapes = [{"n": n, "launches": mark} for n, mark in ((1, "a"), (1, "b"), (2, "c"))]
    rows = [Row(Origin("k", "gpu", "tool"), to_json(shape), '{"x":1}', 5.0) for shape in shapes]
    [setup] = imported(tmp_path / "a.db", rows)
    assert setup.labels == ["n=1, launches=a", "n=1, launches=b", "n=2"]
