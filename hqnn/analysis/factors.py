"""The keys that a study varies, as its tables show them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from hqnn.analysis.selection import grouped
from hqnn.results import Param

Params = Mapping[str, Param]


def levels(values: Iterable[Any]) -> list[Any]:
    """The distinct values: numbers in order, then text, as in 100, 1024, exact."""
    distinct = {value for value in values if value is not None and value == value}
    return sorted(distinct, key=lambda value: (isinstance(value, str), value))


def chosen_nulls(settings: Sequence[Params]) -> set[str]:
    """The keys for which `null` was a choice, as in `data.pca=null,16`.

    Trials also lack the keys that do not apply to them, as `circuit.seed` does not to `circuit=basic`.
    There the section's option, or the kind of control, decides whether the key is there.
    """
    nulls = set()
    for key in {key for each in settings for key in each if "." in key}:
        section = key.partition(".")[0]
        presence = {(each.get(section), each.get("control"), key in each) for each in settings}
        if len(presence) > len({kind[:2] for kind in presence}):
            nulls.add(key)
    return nulls


def independent_keys(settings: Sequence[Params], swept: Iterable[str], ignored: Collection[str]) -> list[str]:
    """The keys that vary, less those that nobody swept and another decides, as `circuit` its topology."""
    keys = dict.fromkeys(key for each in settings for key in each if key not in ignored)
    varying = [key for key in keys if len(levels(each.get(key) for each in settings)) > 1]

    def decides(first: str, second: str) -> bool:
        if any(isinstance(each.get(first), float) for each in settings):
            return False  # a sampler's every draw differs, and so seems to decide all
        groups = grouped(settings, lambda each: each.get(first)).values()
        return all(len(levels(each.get(second) for each in group)) <= 1 for group in groups)

    kept = [key for key in dict.fromkeys(swept) if key in varying]
    for key in sorted(varying, key=lambda key: key.count(".")):
        if key not in kept and not any(decides(earlier, key) for earlier in kept):
            kept.append(key)
    return kept
