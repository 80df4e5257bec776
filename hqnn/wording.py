"""How messages, tables and reports word counts, times, guesses and addresses."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

# A web address may have a token in place of the user's name.
_SECRETS = re.compile(r"(https?://)[^/\s]*(?=@)|(://[^:/@\s]*:)\S*(?=@)|(password=)[^&\s]*")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def show(value: object, digits: int | None = 4) -> str:
    """A key's value as it is typed. Without `digits`, a float keeps all of its own."""
    if isinstance(value, list | tuple):
        return f"[{','.join(show(each, digits) for each in value)}]"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.{digits}g}" if isinstance(value, float) and digits else str(value)


def listing(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known word is close."""
    return "".join(f" Did you mean {close}?" for close in get_close_matches(word, list(known), n=1))


def without_secrets(text: str) -> str:
    """`text` with the passwords and tokens of its URLs masked."""
    return _SECRETS.sub(lambda found: f"{found[1] or found[2] or found[3]}***", text)
