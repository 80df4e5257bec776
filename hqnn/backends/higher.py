"""A circuit's derivatives of every order as one torch operation, whose own derivatives are again of its kind.

The circuit is a function f of a *point*, (batch, columns), which holds all parameters of each input in one
row. So `vmap` only adds rows. Each result is a sum of `Term`s, and each term is linear in every tensor but
the point. Differentiating therefore only rewrites terms, and a `Differentiator` computes those.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from hqnn.engine.circuit import Parameters
from hqnn.engine.derivatives import as_pairs, is_transformed, is_vectorised


class Term(NamedTuple):
    """f's derivative along `directions`, or with `weights` the gradient of its weighted sum.

    Both number the operation's tensors, of which the point is 0.
    """

    weights: int | None
    directions: frozenset[int] = frozenset()


class Sum(NamedTuple):
    is_gradient: bool
    terms: tuple[Term, ...]


class Differentiator(Protocol):
    @property
    def n_outputs(self) -> int: ...

    def __call__(self, terms: tuple[Term, ...], tensors: Sequence[Tensor]) -> dict[Term, Tensor]:
        """Called with autograd off."""


def as_point(parameters: Parameters) -> Tensor:
    shared, batched, amplitudes = parameters
    state = [] if amplitudes is None else [as_pairs(amplitudes).flatten(1)]
    return torch.cat([shared.expand(len(batched), -1), batched, *state], 1)


def split_point(point: Tensor, n_shared: int, n_batched: int) -> Parameters:
    """Its `shared` has a row for each input."""
    shared, batched, state = point.split([n_shared, n_batched, point.shape[1] - n_shared - n_batched], 1)
    return Parameters(
        shared, batched, torch.complex(state[:, ::2], state[:, 1::2]) if state.shape[1] else None
    )


def outputs_at(point: Tensor, differentiator: Differentiator) -> Tensor:
    return _Job(differentiator, (Sum(False, (Term(None),)),))(point)[0]


def gradient_at(point: Tensor, upstream: Tensor, differentiator: Differentiator) -> Tensor:
    return _Job(differentiator, (Sum(True, (Term(1),)),))(point, upstream)[0]


class _Job:
    """Not a tuple, which `torch.func` would take apart at every call."""

    def __init__(self, differentiator: Differentiator, sums: tuple[Sum, ...]) -> None:
        self.differentiator, self.sums = differentiator, sums

    def __call__(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        for index, tensor in enumerate(tensors):
            if is_vectorised(tensor):
                return self._through_a_basis(tensors, index)
        return (_Transformable if is_transformed() else _Derivatives).apply(self, *tensors)

    def _through_a_basis(self, tensors: Sequence[Tensor], index: int) -> tuple[Tensor, ...]:
        """The values of `tensors[index]` cannot be read, but the results are affine in it."""
        rows, size = tensors[index].shape
        basis = torch.eye(size + 1, size, dtype=tensors[0].dtype, device=tensors[0].device)
        tiled = [tensor.repeat(size + 1, 1) for tensor in tensors]
        tiled[index] = basis.repeat_interleave(rows, 0)
        results = [result.view(size + 1, rows, -1) for result in self(*tiled)]
        return tuple(
            r[size] + (tensors[index].view(rows, 1, size) * (r[:size] - r[size]).permute(1, 2, 0)).sum(2)
            for r in results
        )


class _Derivatives(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        _Transformable.setup_context(ctx, inputs, None)
        return _Transformable.forward(*inputs)

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor | None) -> tuple[Tensor | None, ...]:
        is_given = tuple([upstream is not None for upstream in upstreams])
        sums = _pulled_back(ctx.job.sums, is_given, ctx.needs_input_grad[1:])
        job = _Job(ctx.job.differentiator, tuple([each for each in sums if each]))
        given = [upstream for upstream in upstreams if upstream is not None]
        found = iter(job(*ctx.saved_tensors, *given) if job.sums else ())
        return None, *(each and next(found) for each in sums)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        sums = _pushed_forward(ctx.job.sums, tuple([tangent is not None for tangent in tangents]))
        given = [tangent for tangent in tangents if tangent is not None]
        return _Job(ctx.job.differentiator, sums)(*ctx.saved_tensors, *given)


class _Transformable(_Derivatives):
    """In the form that `torch.func` needs, which is slower to call."""

    @staticmethod
    def forward(job: _Job, *tensors: Tensor) -> tuple[Tensor, ...]:
        point, found = tensors[0], job.differentiator(_terms(job.sums), tensors)
        return tuple(
            sum((found[term] for term in terms[1:]), found[terms[0]])
            if terms
            else point.new_zeros(len(point), point.shape[1] if is_gradient else job.differentiator.n_outputs)
            for is_gradient, terms in job.sums
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.job, *tensors = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)

    @staticmethod
    def vmap(info: Any, axes: Any, job: _Job, *tensors: Tensor) -> tuple[tuple[Tensor, ...], int]:
        calls = info.batch_size
        stacked = [
            tensor.expand(calls, -1, -1) if axis is None else tensor.movedim(axis, 0)
            for tensor, axis in zip(tensors, axes[1:], strict=True)
        ]
        results = job(*(tensor.flatten(0, 1) for tensor in stacked))
        return tuple(result.unflatten(0, stacked[0].shape[:2]) for result in results), 0


# Torch asks for it at every call, and working it out takes as long as a small circuit.
_Transformable.forward.__signature__ = inspect.signature(_Transformable.forward)  # type: ignore[attr-defined]


@lru_cache(maxsize=256)
def _terms(sums: tuple[Sum, ...]) -> tuple[Term, ...]:
    return tuple(dict.fromkeys(term for each in sums for term in each.terms))


@lru_cache(maxsize=256)
def _pulled_back(
    sums: tuple[Sum, ...], has_upstream: tuple[bool, ...], is_needed: tuple[bool, ...]
) -> tuple[Sum | None, ...]:
    """The gradient of each tensor, if it has one. The upstream gradients follow the tensors."""
    found: list[list[Term]] = [[] for _ in is_needed]
    given = [each for each, has_one in zip(sums, has_upstream, strict=True) if has_one]
    for upstream, each in enumerate(given, len(is_needed)):
        for weights, directions in each.terms:
            if weights is None:
                weights = upstream
            else:
                directions |= {upstream}
                found[weights].append(Term(None, directions))
            found[0].append(Term(weights, directions))
            for direction in directions - {upstream}:
                found[direction].append(Term(weights, directions - {direction}))
    return tuple(
        Sum(terms[0].weights is not None, tuple(terms)) if terms and needed else None
        for terms, needed in zip(found, is_needed, strict=True)
    )


@lru_cache(maxsize=256)
def _pushed_forward(sums: tuple[Sum, ...], has_tangent: tuple[bool, ...]) -> tuple[Sum, ...]:
    """The tangent of each result. The tensors' tangents follow the tensors."""
    moving = [index for index, has_one in enumerate(has_tangent) if has_one]

    def changes(weights: int | None, directions: frozenset[int]) -> list[Term]:
        return [
            Term(tangent, directions) if index == weights else Term(weights, directions - {index} | {tangent})
            for tangent, index in enumerate(moving, len(has_tangent))
            if index in (0, weights, *directions)
        ]

    return tuple(
        Sum(is_gradient, tuple(change for term in terms for change in changes(*term)))
        for is_gradient, terms in sums
    )
