"""Installs the GPU's double when torch is imported by a process that is shown the GPU."""

import os
import sys
from importlib.machinery import PathFinder

_kept = []


class AfterTorch:
    def find_spec(self, name, path=None, target=None):
        if name != "torch":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def exec_module(module):
            execute(module)
            if os.environ.get("CUDA_VISIBLE_DEVICES"):
                from support import gpu

                _kept.append(gpu.installed(seed=None))
                device = _kept[0].__enter__()
                device.slowed = gpu.is_disturbed
                os.register_at_fork(after_in_child=device.random.seed)

        spec.loader.exec_module = exec_module
        return spec


# Just before the finder that would load it, so that those which only watch imports come first.
sys.meta_path.insert(sys.meta_path.index(PathFinder), AfterTorch())
