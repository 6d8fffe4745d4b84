"""Runs libraries.py in Triton's interpreter, and prints each launch's scalar arguments as JSON.

Given a capture, it also replays each launch on copies of the program's own values, and says
whether that leaves every tensor as the program's launch did.
"""

import json
import os
import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["TRITON_INTERPRET"] = "1"

import torch
from triton.runtime.interpreter import InterpretedFunction

from tilewright_core.capture import private, reading, source
from tilewright_core.capture.launch import Scalar, Tensor
from tilewright_core.spelling import real
from tilewright_core.target import Target
from tilewright_worker.child.checking import arrays
from tilewright_worker.frontends.gpu import impersonate
from tilewright_worker.frontends.triton.interpreter import mend_interpreter
from tilewright_worker.frontends.triton.replay import binding

launches, run = [], InterpretedFunction.run


def copies(given):
    return {name: value.detach().clone() for name, value in given.items() if torch.is_tensor(value)}


def watched(self, *args, grid, warmup, **kwargs):
    given = dict(zip(self.arg_names, args, strict=False)) | kwargs
    before = copies(given)
    run(self, *args, grid=grid, warmup=warmup, **kwargs)
    scalars = {k: v for k, v in given.items() if isinstance(v, int | float | str | None)}
    launches.append((self.fn.__name__, scalars, before, copies(given)))


def is_like(launch, scalars, tensors):
    return all(
        given.sizes == tensors[name].shape
        if isinstance(given, Tensor)
        else not isinstance(given, Scalar)
        or scalars.get(name, real(given.value)) == real(given.value)
        for name, given in launch.original.arguments.items()
    )


def replays(capture, captured, scalars, before, after):
    entry, bundle = source.bundle(captured)
    with TemporaryDirectory() as folder:
        files = bundle.with_private(private.private_files(capture, captured))
        kernel = runpy.run_path(str(files.unpack(Path(folder, "files"))))[entry]
    key, launch = next(
        (key, launch)
        for key in captured.keys
        for launch in key.launches
        if is_like(launch, scalars, before)
    )
    places = dict(zip(binding.places(launch), binding.without_memory(launch), strict=True))
    tensors = {name: places[binding.place_of(one)] for name, one in binding.named_tensors(launch)}
    for name, tensor in tensors.items():
        arrays.assign(tensor, before[name])
    kernel(key.shape, key.choices.default)(launch, *places.values())
    changes = not all(arrays.same(before[name], after[name]) for name in after)
    return changes and all(arrays.same(tensors[name], after[name]) for name in after)


def main():
    mend_interpreter()
    InterpretedFunction.run = watched
    folders, sys.argv[1:] = sys.argv[1:], ["cuda"]
    with impersonate(Target("cuda", arch="90"), memory=True):
        runpy.run_path(str(Path(__file__).with_name("libraries.py")), run_name="__main__")
        InterpretedFunction.run = run
        found = [{"kernel": name, "given": scalars} for name, scalars, *_ in launches]
        for capture in map(reading.read, folders):
            kernels = {kernel.name: kernel for kernel in capture.kernels}
            for row, (name, *launch) in zip(found, launches, strict=True):
                row["replays"] = replays(capture, kernels[name], *launch)
        print(json.dumps({"device": torch.cuda.get_device_name(), "launches": found}))


main()
