"""Programs for simulators that give the distribution of the measured wires as a torch tensor."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hqnn.backends.interface import Program, Run, Shots, as_array
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.engine.sampling import Draws, draw, marginal_index, parity_masks
from hqnn.engine.tensors import parity_means, parity_signs


class DistributionProgram(Program):
    """Outputs, shots and gradients from `probabilities`, at most `rows_at_once` inputs at a time."""

    def __init__(self, circuit: Circuit, rows_at_once: int = 4096) -> None:
        self.circuit = circuit
        self.rows_at_once = max(rows_at_once, 1)

    @abstractmethod
    def probabilities(self, parameters: Parameters) -> Tensor:
        """The distribution over `circuit.measured`, (batch, outcomes); differentiable."""

    def outputs(self, parameters: Parameters) -> Tensor:
        """The exact outputs, (batch, outputs); differentiable."""
        return self.read(self.probabilities(parameters))

    def read(self, probabilities: Tensor) -> Tensor:
        signs = parity_signs(parity_masks(self.circuit), len(self.circuit.measured), probabilities)
        parts = [parity_means(probabilities, *signs)]
        for wires, index in zip(self.circuit.marginals, self._marginal_indexes, strict=True):
            marginal = probabilities.new_zeros(len(probabilities), 2 ** len(wires))
            parts.append(marginal.index_add(1, index.to(marginal.device), probabilities))
        return torch.cat(parts, dim=1)

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        batch = len(parameters.batched)
        chunks = [slice(start, start + self.rows_at_once) for start in range(0, batch, self.rows_at_once)]

        def pullback(upstream: Tensor) -> Parameters:
            # Each chunk is run again, so that only one graph is held at a time.
            parts = [
                _with_pullback(self.outputs, parameters.rows(rows))[1](upstream[rows]) for rows in chunks
            ]
            shared, batched, amplitudes = zip(*parts, strict=True)
            joined = None if parameters.amplitudes is None else torch.cat(amplitudes)
            return Parameters(torch.stack(shared).sum(0), torch.cat(batched), joined)

        if shots is None:
            if differentiable and len(chunks) == 1:
                return Run(*_with_pullback(self.outputs, parameters))
            return Run(torch.cat([self.outputs(parameters.rows(rows)) for rows in chunks]), pullback)

        distributions = (as_array(self.probabilities(parameters.rows(rows))) for rows in chunks)
        draws = draw(distributions, np.arange(batch), 2 ** len(self.circuit.measured), *shots)
        return sampled_run(draws, self.circuit, parameters.batched)._replace(pullback=pullback)

    @cached_property
    def _marginal_indexes(self) -> list[Tensor]:
        size = 2 ** len(self.circuit.measured)
        with torch.inference_mode(False):  # a later call may need them for a gradient
            return [
                torch.tensor(marginal_index(self.circuit, wires, np.arange(size)))
                for wires in self.circuit.marginals
            ]


def sampled_run(draws: Draws, circuit: Circuit, like: Tensor) -> Run:
    """The outputs and their variance as `draws` estimates them, with the dtype and device of `like`."""

    def variance(upstream: Tensor) -> Tensor:
        return like.new_tensor(draws.variance(circuit, upstream.numpy(force=True)))

    return Run(like.new_tensor(draws.means(circuit)), variance=variance)


def _with_pullback(
    function: Callable[[Parameters], Tensor], parameters: Parameters
) -> tuple[Tensor, Callable[[Tensor], Parameters]]:
    leaves = [part.detach().requires_grad_(part.requires_grad) for part in parameters if part is not None]
    with torch.enable_grad():
        values = function(Parameters(*leaves))

    def pullback(upstream: Tensor) -> Parameters:
        wanted = [leaf for leaf in leaves if leaf.requires_grad and values.requires_grad]
        found = (
            torch.autograd.grad(values, wanted, upstream, retain_graph=True, allow_unused=True)
            if wanted
            else ()
        )
        gradients = {
            id(leaf): gradient for leaf, gradient in zip(wanted, found, strict=True) if gradient is not None
        }
        return Parameters(*(gradients.get(id(leaf), torch.zeros_like(leaf)) for leaf in leaves))

    return values.detach(), pullback
