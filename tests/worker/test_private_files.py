"""A real worker on a capture's job: one child for its kernels, and no trace of their launches."""

import os
from contextlib import closing

import pytest

from support import wait_for
from support.serving import serving
from tilewright_core.answer import Query
from tilewright_core.bundle import Bundle, SourceFile
from tilewright_core.job import JobKernel, JobRequest
from tilewright_core.trial import Lease, Measurement, Phase, Report, Status, TrialKind
from tilewright_proto.credentials import Credentials
from tilewright_proto.remote import Remote
from tilewright_worker.agent.redaction import redacted
from tilewright_worker.devices import discovery

TOKENS = b"918273645 546372819"
SOURCE = """
import os
import numpy as np
import tilewright as tw
from tilewright_core.bundle import private_folder
from tilewright_core.kernel import with_rivals
from tilewright_core.rivals import Rivals

with open(os.environ["LOADS"], "a") as log:
    print(os.getpid(), file=log)

def compile(shape, config, target):
    if config["x"] == 0:
        raise tw.InvalidConfig("Needs 300000 bytes of shared memory.")
    return str(config).encode()

def inputs(shape, rng):
    return np.array((private_folder(__file__) / "tokens").read_text().split(), np.int64)

def build(shape, config, binary):
    import helper  # Each kernel has its own.
    assert helper.NAME == NAME
    return lambda tokens: tokens + (config["x"] == 3)

declared = tw.kernel(
    space={"x": [0, 1, 2, 3]}, default={"x": 0}, inputs=inputs, compile=compile, name=NAME
)(build)
kernel = with_rivals(declared, lambda *_: Rivals(({"x": 1}, {"x": 2})))
"""


def bundle_of(name, text=SOURCE):
    named = f"NAME = {name!r}\n".encode()
    files = (SourceFile("captured.py", named + text.encode()), SourceFile("helper.py", named))
    return Bundle(files).with_private({"tokens": TOKENS})


@pytest.mark.system
def test_kernels_share_a_child_and_their_launches_leave_no_trace(tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    bundles = {"broken": bundle_of("broken", "import absent"), **{n: bundle_of(n) for n in "ab"}}
    kernels = tuple(JobKernel(name, "kernel", one.address, 1) for name, one in bundles.items())
    request = JobRequest("work", ({"n": 2},) * 3, strategy="random", kernels=kernels, time_s=600.0)
    environment = {"LOADS": str(loads := tmp_path / "loads")}
    with (
        serving(tmp_path / "a.db", discovery.cpu_slots()[:1], [environment]) as server,
        closing(Remote(server.address, Credentials())) as remote,
    ):
        job = remote.submit_capture(request, bundles.values()).job
        wait_for(lambda: remote.job(job).tried)
        assert any(temporary.rglob("tokens"))
        wait_for(lambda: not remote.job(job).state.is_open)
        wait_for(
            lambda: not any(files for _, _, files in os.walk(temporary) if "tokens" in files), 10
        )
        found, failures = remote.find(Query(job=job)), remote.job(job).failures
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("a.db*"))
    assert len(set(loads.read_text().split()[:2])) == 1
    # The first of the list does not fit, so the second stands in for the original launch.
    assert [(a.kernel, a.confirmed, a.is_default) for a in found.answers] == [
        ("a", True, True),
        ("b", True, True),
    ]
    [note] = found.notes
    assert note.startswith("broken: ") and "absent" in note
    assert [(one.status, one.count) for one in failures] == [("invalid", 2), ("wrong_result", 2)]
    assert "300000" in failures[0].example
    assert b"shared memory" in stored and not any(t[:5] in stored for t in TOKENS.split())


@pytest.mark.parametrize(
    ("status", "message", "kept"),
    [
        (Status.WRONG_RESULT, "out[3] is -4021, not 1.5e+03.", "out[#] is -#, not #+#."),
        (Status.CRASH, "bad int32 b'\\x01ab' (k.py, line 12)", "bad int32 # (k.py, line 12)"),
        (Status.COMPILE_ERROR, "at 3:4, got [7, 8, 9, 10]", "at 3:4, got [#]"),
    ],
)
def test_what_may_be_contents_is_taken_out_of_a_message(status, message, kept):
    report = Report(1, 1, (Measurement({"x": 1}, Phase.SEARCH, status, message),), error="At 7.")

    def sent(bundle):
        return redacted(Lease(1, 1, TrialKind.SEARCH, "kernel", bundle, (), 1, 1), report)

    private = sent(bundle_of("a").address)
    assert (private.measurements[0].message, private.error) == (kept, "At #.")
    assert sent(bundle_of("a").key) == report
