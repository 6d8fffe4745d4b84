"""Muon for a network's matrices, and Adam for the rest.

Differences between configs span five orders of magnitude. Adam learns the large ones and stalls on
the small, while Muon's orthogonal updates move every direction at the same pace. torch's own Muon
works in bfloat16 one matrix at a time, which on a CPU costs as much as the rest of a step.
"""

import torch
from torch import Tensor, nn

_MOMENTUM, _SQUARES, _MAX_NORM = 0.9, 0.99, 1.0
_MATRIX_PACE = 0.6
# Keller Jordan's coefficients: five rounds bring all singular values near 1.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315


class Optimizer(nn.Module):
    """A module only so that its moments are saved and restored as weights are."""

    means: Tensor
    squares: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        layers = [one for one in network.modules() if isinstance(one, nn.Linear)]
        matrices = {id(layer.weight) for layer in layers if layer.out_features > 1}
        self._weights = list(network.parameters())
        self._sizes = [weight.numel() for weight in self._weights]
        self._by_shape: dict[torch.Size, list[int]] = {}
        for number, weight in enumerate(self._weights):
            if id(weight) in matrices:
                self._by_shape.setdefault(weight.shape, []).append(number)
        for name in ("means", "squares"):
            self.register_buffer(name, self._weights[0].new_zeros(sum(self._sizes)))

    def step(self, loss: Tensor, number: int, rate: float, decay: float) -> None:
        """`number` counts steps from 1."""
        gradient = torch.cat([part.ravel() for part in torch.autograd.grad(loss, self._weights)])
        with torch.no_grad():
            gradient *= _MAX_NORM / gradient.norm().clamp(min=_MAX_NORM)
            self.means.lerp_(gradient, 1 - _MOMENTUM)
            self.squares.lerp_(gradient.square(), 1 - _SQUARES)
            spread = (self.squares / (1 - _SQUARES**number)).sqrt() + 1e-8
            updates = list(torch.split(self.means / (1 - _MOMENTUM**number) / spread, self._sizes))
            ahead = torch.split(gradient.lerp(self.means, _MOMENTUM), self._sizes)
            for shape, members in self._by_shape.items():
                stack = torch.stack([ahead[member].view(shape) for member in members])
                scaled = _orthogonal(stack) * (_MATRIX_PACE * max(shape) ** 0.5)
                for member, update in zip(members, scaled, strict=True):
                    updates[member] = update
            for weight, update in zip(self._weights, updates, strict=True):
                weight.mul_(1 - rate * decay).sub_(update.view_as(weight), alpha=rate)


def _orthogonal(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    result: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        result = torch.baddbmm(result, polynomial, result, beta=_LINEAR)
    return result
