"""`hqnn vote`: combine a study's trials into ensembles, from their stored predictions."""

import argparse
import re
from pathlib import Path

from hqnn.results import read_study
from hqnn.voting import VoteOptions, vote_study
from hqnn.voting.output import write_vote
from hqnn.voting.terminal import print_vote


def main(argv: list[str]) -> int:
    arguments = vars(_parser().parse_args(argv))
    study = read_study(arguments.pop("study"))
    study.warn_of_damage()
    where: dict[str, list[str]] = {}
    for key, values in arguments.pop("where", ()):
        where.setdefault(key, []).extend(values)
    options = VoteOptions(where=where, **arguments)
    result = vote_study(study, **vars(options))
    print_vote(result)
    print(f"Wrote {', '.join(map(str, write_vote(study, options, result)))}")
    if saved := result.saved:
        print(f"For `hqnn predict`: {saved.rule} over {len(saved.trial_ids)} members ({saved.description})")
        print("To save another, choose its rule with --save and its members with --where or --top.")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "hqnn vote",
        description="Combine a study's trials into ensembles, without training. Lists are comma-separated.",
        argument_default=argparse.SUPPRESS,
    )
    default, add = VoteOptions(), parser.add_argument
    add("study", type=Path, help="a study's folder, such as outputs/eqv")
    add("--where", type=_condition, action="append", metavar="KEY=VALUES", help="keep only these trials")
    add("--by", type=_names, action="extend", metavar="KEYS", help="vote apart for each value of these keys")
    add("--top", type=int, metavar="K", help="keep each split's K best members on validation data")
    add(
        "--eval-backend",
        dest="eval_backends",
        type=_names,
        action="extend",
        metavar="NAMES",
        help="use the predictions on these eval_backends",
    )
    add("--sizes", type=_sizes, help=f"beside all members (default: {','.join(map(str, default.sizes))})")
    add("--draws", type=int, help=f"ensembles drawn for each size and split (default: {default.draws})")
    add("--rules", type=_names, help=f"default: {', '.join(default.rules)}")
    add("--save", metavar="RULE", help="the rule for `hqnn predict` (default: the first that applies)")
    add("--seed", type=int, help=f"fixes the draws (default: {default.seed})")
    return parser


def _names(text: str) -> list[str]:
    """Splits at commas outside brackets, so that `[1,9],[4,7]` is two values."""
    return [part.strip() for part in re.split(r",(?![^\[]*\])", text) if part.strip()]


def _sizes(text: str) -> list[int]:
    if not all(part.isdecimal() for part in _names(text)):
        raise argparse.ArgumentTypeError(f"{text!r} should be whole numbers, as in 3,5,7")
    return [int(part) for part in _names(text)]


def _condition(text: str) -> tuple[str, list[str]]:
    key, _, values = text.partition("=")
    if not _names(values):
        raise argparse.ArgumentTypeError(f"{text!r} should be a key and values, as in backend=lima,quito")
    return key.strip(), _names(values)
