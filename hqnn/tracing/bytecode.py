"""Which names a function's code uses, and which attributes it takes from each."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from types import CodeType
from typing import Literal, NamedTuple

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


class Use(NamedTuple):
    """`name.a.b` has the `path` ("a", "b"). The code may do anything with what lies at the path's end."""

    scope: Literal["global", "local", "module"]
    name: str
    path: tuple[str, ...] = ()


class Reads(NamedTuple):
    uses: frozenset[Use]
    attributes: frozenset[str]  # of anything, named or not
    unclear: str | None  # a statement whose effect `uses` does not describe


@lru_cache(maxsize=1024)
def reads_of(code: CodeType) -> Reads:
    """Includes the functions and comprehensions inside `code`, whose locals count as its own."""
    uses: set[Use] = set()
    attributes: set[str] = set()
    imported: set[tuple[str, str]] = set()  # (local name, module)
    unclear = None
    for inner in _nested(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            if step.opname in (*_ATTRIBUTE_LOADS, "LOAD_SUPER_ATTR"):
                attributes.add(step.argval)
            elif step.opname == "LOAD_BUILD_CLASS":
                unclear = "a class statement"
            elif step.opname == "IMPORT_NAME":
                level, names, target = steps[at - 2].argval, steps[at - 1].argval, steps[at + 1]
                is_plain = "." not in step.argval and target.opname.startswith(("STORE_FAST", "STORE_DEREF"))
                if level or not (names or is_plain):
                    unclear = f"the import of {step.argval}"
                elif names:
                    uses.update(Use("module", step.argval, (name,)) for name in names)
                else:
                    imported.add((_names(target)[0], step.argval))
            else:
                uses.update(_uses(inner, steps, at))
    for name, module in imported:
        uses |= {Use("module", module, use.path) for use in uses if use[:2] == ("local", name)}
    return Reads(frozenset(uses), frozenset(attributes), unclear)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _names(step: dis.Instruction) -> tuple[str, ...]:
    """From Python 3.13 on, one instruction can handle two locals."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _uses(code: CodeType, steps: list[dis.Instruction], at: int) -> Iterator[Use]:
    step = steps[at]
    following = (steps[index] for index in range(at + 1, len(steps)))
    path = tuple(each.argval for each in takewhile(lambda each: each.opname in _ATTRIBUTE_LOADS, following))
    if step.opname.endswith(("_GLOBAL", "_DEREF")):
        is_stored_in_own_cell = step.opname == "STORE_DEREF" and step.argval in code.co_cellvars
        if not is_stored_in_own_cell:
            scope: Literal["global", "local"] = "global" if step.opname.endswith("_GLOBAL") else "local"
            yield Use(scope, step.argval, path if step.opname.startswith("LOAD") else ())
    elif "LOAD_FAST" in step.opname:
        *others, last = _names(step)
        # LOAD_FAST of a cell only hands it to an inner function, whose own uses count.
        cells = code.co_cellvars + code.co_freevars
        for use in (*(Use("local", name) for name in others), Use("local", last, path)):
            if use.name not in cells:
                yield use
