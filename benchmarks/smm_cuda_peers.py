"""Tuned CUDA `smm` beside gather, `torch.bmm` and scatter, in one run. Needs an NVIDIA GPU."""

import statistics
from functools import partial

import device_bench
import numpy as np

from tilewright_core.kernel import default_for, space_for
from tilewright_worker.backends.torch_gpu import Gpu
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


def main(bench):
    budget_s, shapes = TUNING_SHARE * bench.options.seconds, bench.options.shapes
    answers, backend = bench.tune("smm", shapes, time=budget_s), Gpu(bench.target)
    for answer in (answer for answer in answers if answer.config):
        bench.detail(**(row := compare(answer, bench.target, backend)))
        name = "smm's speed / torch's, {m}x{n}x{k}".format(**answer.shape)
        bench.figure(name, row["speedup_over_torch"])
    if not all(answer.config for answer in answers):
        raise SystemExit("Some shapes have no answer. Give more --seconds.")


if __name__ == "__main__":
    parser = device_bench.parser(__doc__, 120)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help="as --shape takes them")
    with device_bench.opened(parser, "cuda") as bench:
        main(bench)
