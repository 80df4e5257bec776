"""Derivatives of any order on any backend, from its values and gradients at shifted angles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hqnn.backends.higher import Differentiator, Term, split_point
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.errors import UnsupportedCircuitError

_ENTRIES_AT_ONCE = 2**22


@dataclass
class Shifts:
    """A `Differentiator`, from two functions that run the circuit with free angles, differentiably.

    `first` gives the outputs and their gradient. A term with a direction is left to `jets`, if given.
    Otherwise it comes from `shifted`: by the shift rule, and for the amplitudes, in which the outputs are
    quadratic, by a central difference. Both are exact.
    """

    circuit: Circuit
    first: Callable[[Parameters], Tensor]
    shifted: Callable[[Parameters], Tensor] | str  # or why there are no such derivatives
    jets: Differentiator | None = None
    refusal: str | None = None  # of second derivatives
    has_pullback: bool = True  # whether `shifted` gives a gradient in one pass

    @property
    def n_outputs(self) -> int:
        return self.circuit.n_outputs

    def __call__(self, terms: tuple[Term, ...], tensors: Sequence[Tensor]) -> dict[Term, Tensor]:
        found = self.jets(tuple(term for term in terms if term.directions), tensors) if self.jets else {}
        for term in (term for term in terms if term not in found):
            weights = None if term.weights is None else tensors[term.weights]
            directions = [self._free(tensors[index], 0) for index in sorted(term.directions)]
            run = self.shifted if directions else self.first
            if isinstance(run, str):
                raise UnsupportedCircuitError(run)
            if self.refusal and len(directions) + (weights is not None) > 1:
                raise UnsupportedCircuitError(self.refusal)
            result = self._along(run, self._free(tensors[0], 1), weights, directions)
            found[term] = result if weights is None else self._pulled_back(result)
        return found

    def _free(self, point: Tensor, constants: int) -> Tensor:
        """The point with its angles in place of the parameters that they depend on."""
        angles, columns = self.circuit.angles, self.circuit.n_shared + self.circuit.n_batched
        parameters = split_point(point[:, :columns], angles.n_shared, angles.n_batched)
        turns = angles._replace(constant=constants * angles.constant).evaluate(parameters)
        return torch.cat([turns, point[:, columns:]], 1)

    def _pulled_back(self, slopes: Tensor) -> Tensor:
        angles = self.circuit.angles
        per_input = angles._replace(n_shared=0, n_batched=angles.n_shared + angles.n_batched)
        return torch.cat([per_input.pull_back(slopes).batched, slopes[:, len(angles.constant) :]], 1)

    def _along(
        self,
        run: Callable[[Parameters], Tensor],
        point: Tensor,
        weights: Tensor | None,
        directions: list[Tensor],
    ) -> Tensor:
        if not directions:
            return self._at(run, point, weights)
        *others, last = directions
        rows, n_angles = len(point), len(self.circuit.angles.constant)
        if weights is None and not others and self.has_pullback:
            units = torch.eye(self.n_outputs).to(point)
            return torch.stack([(self._at(run, point, u.expand(rows, -1)) * last).sum(1) for u in units], 1)
        moved = last[:, :n_angles].any(0).nonzero()[:, 0]
        total = point.new_zeros(rows, self.n_outputs if weights is None else point.shape[1])

        def differences(steps: Tensor) -> Tensor:
            copies = 2 * len(steps)
            results = self._along(
                run,
                torch.cat([point + steps, point - steps]).flatten(0, 1),
                None if weights is None else weights.repeat(copies, 1),
                [other.repeat(copies, 1) for other in others],
            )
            plus, minus = results.view(2, len(steps), rows, -1)
            return (plus - minus) / 2

        at_once = max(_ENTRIES_AT_ONCE // (rows * (point.shape[1] + self.n_outputs)), 1)
        for some in moved.split(at_once) if len(moved) else ():
            steps = torch.nn.functional.one_hot(some, point.shape[1]).to(point)[:, None] * (torch.pi / 2)
            total += (differences(steps) * last.T[some, :, None]).sum(0)
        if last[:, n_angles:].any():
            size = last[:, n_angles:].norm(dim=1, keepdim=True)
            step = torch.nn.functional.pad(last[:, n_angles:] / size.where(size > 0, 1), (n_angles, 0))
            total += differences(step[None])[0] * size
        return total

    def _at(self, run: Callable[[Parameters], Tensor], point: Tensor, weights: Tensor | None) -> Tensor:
        with torch.set_grad_enabled(weights is not None):
            point = point.detach().requires_grad_(weights is not None)
            _, angles, amplitudes = split_point(point, 0, len(self.circuit.angles.constant))
            values = run(Parameters(point.new_zeros(0), angles, amplitudes))
        return values if weights is None else torch.autograd.grad(values, point, weights)[0]
