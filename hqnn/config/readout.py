"""The `readout` key: the wires or Pauli words that a circuit measures."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator

from hqnn.errors import UserError

Word = tuple[tuple[int, str], ...]  # wires in order, each with x, y or z

MOST_WORDS = 4096
_NAMED = ("auto", "all")
_ITEM = re.compile(r"[0-9]{1,9}|([XYZ][0-9]{1,9})+")
_LETTER = re.compile(r"([XYZ])([0-9]+)")


def _spelled(value: Any) -> str:
    """One text for all ways to type a readout."""
    if value is None or (isinstance(value, str) and value.lower() in _NAMED):
        return (value or "auto").lower()
    listed = value if isinstance(value, Iterable) and not isinstance(value, str) else _items(str(value))
    items = [re.sub(r"[\s@]", "", str(item)).upper() for item in listed]
    if not 0 < len(items) <= MOST_WORDS or not all(map(_ITEM.fullmatch, items)):
        raise ValueError(
            f"should be auto, all, or up to {MOST_WORDS:,} wires or Pauli words, as in 0, [0,2] or [Z0Z1,X2]"
        )
    if any(len(dict(_word(item))) < len(_word(item)) for item in items):
        raise ValueError("a word should name each wire once")
    texts = [str(int(item)) if item.isdecimal() else word_name(_word(item)) for item in items]
    return texts[0] if len(texts) == 1 else f"[{','.join(texts)}]"


Readout = Annotated[str, BeforeValidator(_spelled)]


def _items(readout: str) -> list[str]:
    return readout.removeprefix("[").removesuffix("]").split(",")


def _word(item: str) -> Word:
    return tuple(sorted((int(wire), letter.lower()) for letter, wire in _LETTER.findall(item)))


def word_name(word: Word) -> str:
    return "".join(f"{letter.upper()}{wire}" for wire, letter in word)


def reads_bare_wires(readout: str) -> bool:
    """Whether `observable` has a say."""
    return readout in _NAMED or any(item.isdecimal() for item in _items(readout))


def read_words(readout: str, qubits: int, usual: Iterable[int], letters: str) -> tuple[Word, ...]:
    """`auto` stands for the `usual` wires. A bare wire is read in each of `letters`."""
    wires = usual if readout == "auto" else range(qubits)
    items = [str(wire) for wire in wires] if readout in _NAMED else _items(readout)
    words = [
        ((int(item), letter),) if item.isdecimal() else _word(item)
        for index, letter in enumerate(letters)
        for item in items
        if item.isdecimal() or not index
    ]
    if (last := max(word[-1][0] for word in words)) >= qubits:
        raise UserError(f"readout={readout}: qubits={qubits} has the wires 0 to {qubits - 1}, and no {last}")
    if len({*words}) < len(words):
        twice = next(word for word in words if words.count(word) > 1)
        raise UserError(f"readout={readout}: it reads {word_name(twice)} twice")
    return tuple(words)
