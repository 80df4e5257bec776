"""Reads recorded torch calls as sums of products of tensor elements.

Indexing, scaling and adding then cost nothing per batch: they become coefficients in the circuit. Any other
call stays a torch call, and its result is a source of elements like the QNode's arguments.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hqnn.tracing.recording import Recording, TorchCall, ValueId

_MOVES = frozenset(
    {"__getitem__", "reshape", "flatten", "ravel", "T", "t", "transpose", "permute", "movedim", "moveaxis"}
    | {
        "squeeze",
        "unsqueeze",
        "unbind",
        "split",
        "chunk",
        "select",
        "narrow",
        "expand",
        "broadcast_to",
        "repeat",
    }
    | {"tile", "flip", "roll", "clone", "contiguous", "view"}
)
_CASTS = frozenset({"to", "type", "double", "float", "as_tensor"})
_ARITHMETIC = frozenset({"neg", "add", "radd", "sub", "rsub", "mul", "rmul", "multiply", "div", "truediv"})
_OPERANDS = (ValueId, Tensor, int, float)
_PRECISE = (torch.float32, torch.float64)  # the rounding of a coarser type is part of the result
_MOST_TERMS = 8


class Factor(NamedTuple):
    source: ValueId
    elements: Tensor  # indexes into the flattened source


class Monomial(NamedTuple):
    """A coefficient times a product of tensor elements."""

    coefficient: float | Tensor
    factors: tuple[Factor, ...] = ()

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Monomial":
        coefficient = move(self.coefficient) if isinstance(self.coefficient, Tensor) else self.coefficient
        return Monomial(
            coefficient, tuple(Factor(source, move(elements)) for source, elements in self.factors)
        )


class Polynomials:
    """Without arithmetic, every value is just a choice of one source's elements."""

    def __init__(self, recording: Recording, with_arithmetic: bool) -> None:
        self._recording, self._with_arithmetic = recording, with_arithmetic
        self._known: dict[ValueId, list[Monomial]] = {}

    def of(self, value: ValueId) -> list[Monomial]:
        """`value` element by element: all tensors in the terms have its shape."""
        pending = [value]
        while pending:  # a loop rather than recursion, since a chain of calls can be long
            current = pending[-1]
            call = None if current.call is None else self._recording.calls[current.call]
            if call and (unknown := [read for read in call.reads if read not in self._known]):
                pending += unknown
                continue
            if pending.pop() not in self._known:
                terms = self._interpret(call, current) if call else None
                self._known[current] = (
                    terms if terms and len(terms) <= _MOST_TERMS else self.as_source(current)
                )
        return self._known[value]

    def as_source(self, value: ValueId) -> list[Monomial]:
        example = self._recording.examples[value]
        return [
            Monomial(
                1.0,
                (Factor(value, torch.arange(example.numel(), device=example.device).view(example.shape)),),
            )
        ]

    def _interpret(self, call: TorchCall, value: ValueId) -> list[Monomial] | None:
        examples = self._recording.examples
        result = examples[value]
        if not all(examples[read].dtype in _PRECISE for read in (value, *call.reads)):
            return None
        name = call.name.strip("_")
        is_arithmetic = self._with_arithmetic and name in _ARITHMETIC and not call.kwargs
        if is_arithmetic and all(isinstance(operand, _OPERANDS) for operand in call.args):
            return _arithmetic(name, [self._operand(operand, result.shape) for operand in call.args])
        if not (call.args and isinstance(call.args[0], ValueId) and len(call.reads) == 1):
            return None
        terms, same_type = self._known[call.args[0]], result.dtype == examples[call.args[0]].dtype
        if call.name in _CASTS and (same_type or result.dtype == torch.float64):
            return terms
        if call.name not in _MOVES or not same_type:
            return None

        def move(tensor: Tensor) -> Tensor:
            moved = call.function(tensor.contiguous(), *call.args[1:], **call.kwargs)
            return moved if isinstance(moved, Tensor) else moved[value.position]

        return [term.moved(move) for term in terms]

    def _operand(self, operand: ValueId | Tensor | float, shape: torch.Size) -> list[Monomial]:
        if isinstance(operand, ValueId):
            terms = self._known[operand]
        else:
            terms = [Monomial(operand.double() if isinstance(operand, Tensor) else float(operand))]
        device = next(iter(self._recording.examples.values())).device
        return [term.moved(lambda tensor: tensor.to(device).expand(shape)) for term in terms]


def _arithmetic(name: str, operands: list[list[Monomial]]) -> list[Monomial] | None:
    if name == "neg":
        return _scaled(operands[0], -1.0)
    if len(operands) != 2:
        return None
    left, right = reversed(operands) if name == "rsub" else operands
    if name in ("add", "radd", "sub", "rsub"):
        return left + _scaled(right, 1.0 if "add" in name else -1.0)
    if "div" in name:
        divisor = right[0].coefficient
        is_zero = not isinstance(divisor, Tensor) and divisor == 0
        return _scaled(left, 1 / divisor) if _is_constant(right) and not is_zero else None
    if _is_constant(left) or _is_constant(right):
        constant, other = (left, right) if _is_constant(left) else (right, left)
        return _scaled(other, constant[0].coefficient)
    # Multiplying sums out could cancel digits that the function itself keeps.
    if len(left) == len(right) == 1 and len(left[0].factors) == len(right[0].factors) == 1:
        return [Monomial(left[0].coefficient * right[0].coefficient, left[0].factors + right[0].factors)]
    return None


def _is_constant(terms: list[Monomial]) -> bool:
    return len(terms) == 1 and not terms[0].factors


def _scaled(terms: list[Monomial], factor: float | Tensor) -> list[Monomial]:
    return [Monomial(term.coefficient * factor, term.factors) for term in terms]
