"""Adam on torch's fused kernel, with lazy rows for large tables."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Group:
    """Parameters that learn at `rate` times the recipe's learning rate."""

    parameters: list[Tensor]
    rate: float = 1.0
    decays: bool = False


class Adam:
    """Weight decay is added to the gradient. A sparse gradient moves only the rows that it names,
    each of which it must name once.

    `torch.optim` would give the same dense update, but takes seconds to import its compiler, and
    its sparse Adam is not fused.
    """

    def __init__(self, groups: list[Group], weight_decay: float = 0.0, beta1: float = 0.9) -> None:
        self._groups, self._weight_decay, self._beta1 = groups, weight_decay, beta1
        parameters = [parameter for group in groups for parameter in group.parameters]
        self._moments = {p: (torch.zeros_like(p), torch.zeros_like(p)) for p in parameters}
        self._steps = torch.zeros((), dtype=torch.float32, device=parameters[0].device)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply the gradients and clear them."""
        self._steps += 1
        for group in self._groups:
            dense = []
            for parameter in group.parameters:
                gradient, parameter.grad = parameter.grad, None
                if gradient is None:
                    continue
                tables = (parameter, *self._moments[parameter])
                if not gradient.is_sparse:
                    dense.append([gradient, *tables])
                    continue
                rows = gradient._indices()[0]
                parts = [table.index_select(0, rows) for table in tables]
                self._update([[gradient._values().contiguous(), *parts]], group, learning_rate)
                for table, part in zip(tables, parts, strict=True):
                    table.index_copy_(0, rows, part)
            if dense:
                self._update(dense, group, learning_rate)

    def _update(self, tensors: list[list[Tensor]], group: Group, learning_rate: float) -> None:
        gradients, values, means, squares = map(list, zip(*tensors, strict=True))
        torch._fused_adam_(
            values,
            gradients,
            means,
            squares,
            [],
            [self._steps] * len(values),
            lr=learning_rate * group.rate,
            beta1=self._beta1,
            beta2=0.999,
            weight_decay=self._weight_decay if group.decays else 0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "moments": [list(pair) for pair in self._moments.values()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps.copy_(state["steps"])
        for pair, saved in zip(self._moments.values(), state["moments"], strict=True):
            for moment, value in zip(pair, saved, strict=True):
                moment.copy_(value)


def scheduled(learning_rate: float, step: int, steps: int, decay_share: float) -> float:
    """Constant, then falling linearly to zero over the last `decay_share` of the steps."""
    return learning_rate * min(1.0, (steps - step) / max(1.0, decay_share * steps))
