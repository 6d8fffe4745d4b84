"""Tuned CUDA `smm` beside gather, `torch.bmm` and scatter, in one run. Needs an NVIDIA GPU."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import tilewright as tw
from tilewright_core.kernel import default_for, space_for
from tilewright_worker.backends.torch_gpu import Gpu
from tilewright_worker.devices import accelerators
from tilewright_worker.kernels.smm import smm_cuda as smm
from tilewright_worker.timers.events_cold_l2 import ColdEventTimer

SHAPES = [f"{size}x{size}x{size}" for size in (4, 8, 13, 16, 23, 32)]
TUNING_SHARE = 0.6
"""The rest of the time is for starting up, confirming the winners and the comparison."""


def with_torch(a, b, c, stack, count):
    """The index columns are made ready beforehand, so that only the three steps are timed."""
    from_a, from_b, to_c = stack[:count].long().T.contiguous()
    return lambda: c.index_add_(0, to_c, a.index_select(0, from_a).bmm(b.index_select(0, from_b)))


def compare(answer, target, backend):
    shape = answer.shape
    given = smm.inputs(shape, np.random.default_rng(0))
    want = smm.reference(*given).numpy()
    _, _, c, _, _ = arguments = [backend.place(value) for value in given]
    reset = partial(c.copy_, c.clone())

    def ours(config):
        return smm(shape, config, smm.compile(shape, config, target)).bind(*arguments)

    default = default_for(smm, shape, target, space_for(smm, shape, target))
    calls = {"tuned": ours(answer.config), "default": ours(default)}
    calls["torch"] = with_torch(*arguments)
    error = np.sqrt(np.finfo(want.dtype).eps) * want.std()
    for name, call in calls.items():
        call()
        np.testing.assert_allclose(c.cpu().numpy(), want, rtol=0, atol=error, err_msg=name)
        reset()
    timer = ColdEventTimer()
    turns = [
        {name: timer.time_ns(call, 10, reset) for name, call in calls.items()} for _ in range(15)
    ]
    return {
        "shape": shape,
        "config": answer.config,
        "trials": answer.trials,
        **{f"{name}_ns": statistics.median(turn[name] for turn in turns) for name in calls},
        "speedup_over_torch": statistics.median(turn["torch"] / turn["tuned"] for turn in turns),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help="as --shape takes them")
    parser.add_argument("--seconds", type=float, default=120, help="about how long to run")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()
    if not options.seconds > 0:
        parser.error("--seconds must be more than 0")
    gpus = [slot.target for slot in accelerators.slots() if slot.target.kind == "cuda"]
    if not gpus:
        sys.exit("This benchmark needs an NVIDIA GPU, and none was found.")
    target, started = gpus[0], time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        answers = tw.tune(
            "smm",
            options.shapes,
            time=TUNING_SHARE * options.seconds,
            device="cuda",
            db=Path(folder, "results.db"),
            ray=False,
            workers=1,
        )
    tuning_s, backend, rows = time.monotonic() - started, Gpu(target), []
    print(f"{target.device}; {target.toolchain}\n")
    print("| shape | trials | tuned, us | default, us | torch, us | speed / torch's |")
    print("|---|--:|--:|--:|--:|--:|")
    for answer in answers:
        name = "{m}x{n}x{k} {dtype}".format(**answer.shape)
        if not answer.config:
            print(f"| {name} | {answer.trials} | no answer | | | |")
            continue
        rows.append(row := compare(answer, target, backend))
        times = " | ".join(f"{row[f'{who}_ns'] / 1e3:.1f}" for who in ("tuned", "default", "torch"))
        print(f"| {name} | {answer.trials} | {times} | {row['speedup_over_torch']:.2f} |")
        if options.json:
            about = {"device": target.device, "toolchain": target.toolchain, "tuning_s": tuning_s}
            options.json.parent.mkdir(parents=True, exist_ok=True)
            options.json.write_text(json.dumps(about | {"shapes": rows}, indent=2) + "\n")
    if len(rows) < len(answers):
        sys.exit("Some shapes have no answer. Give more --seconds.")


if __name__ == "__main__":
    try:
        main()
    except tw.TilewrightError as error:
        sys.exit(str(error))
