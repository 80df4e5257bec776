"""`hqnn rerun`: run a study's commands again in the working folder, with the files that the study carries."""

import argparse
import shlex
import sys
from pathlib import Path

from hqnn.cli import train
from hqnn.errors import UserError
from hqnn.results import Launch, Study, read_study
from hqnn.results.carried import CODE_FOLDER, inside, read_carried, refuse_others, write_missing
from hqnn.results.trust import UntrustedCodeError, calls, recall


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "hqnn rerun",
        description="Put a study's code and config files into the working folder and run its commands there.",
    )
    add = parser.add_argument
    add("study", type=Path, help="a study's folder")
    add("overrides", nargs="*", metavar="KEY=VALUE", help="added to each command, such as data.path=FILE")
    add("--trust-code", action="store_true", help="run the commands and the code of somebody else's study")
    arguments = parser.parse_intermixed_args(argv)

    study = read_study(arguments.study)
    if not study.launches:
        raise UserError(f"{study.folder} has no record of its commands. Each trial.json holds its config.")
    roots = _restore_files(study, arguments.trust_code)
    sys.path[:0] = roots
    status = 0
    for launch in study.launches:
        command = ["-m", *launch.arguments, *arguments.overrides]
        print(f"hqnn {shlex.join(command)}")
        status |= train.main(command)
    return status


def _restore_files(study: Study, trust_code: bool) -> list[str]:
    """Of each file the latest version. Returns the folders that its modules were imported from."""
    files: dict[str, bytes] = {}
    roots: dict[str, None] = {}
    for launch in study.launches:
        asked = set(launch.trial_ids)
        trials = [each for each in study.trials if each.trial_id in asked and "code" in each.facts]
        # Any command counts as code: it can name callbacks, a launcher's shell lines, a server or a device.
        claims = [launch.claim, *([calls(each.config), each.facts["code"]] for each in trials)]
        if not trust_code and any(recall(claim) is None for claim in claims):
            raise _untrusted(study, launch)
        for hashes in (launch.files, *(each.facts["code"]["files"] for each in trials)):
            files |= read_carried(study.folder, hashes)
        roots |= dict.fromkeys(root for each in trials for root in each.facts["code"]["roots"])
    refuse_others(Path(), files, "Rerun in an empty folder.")
    write_missing(Path.cwd(), files)
    return [str(inside(Path.cwd(), root)) for root in roots]


def _untrusted(study: Study, launch: Launch) -> UntrustedCodeError:
    copies = study.folder / CODE_FOLDER
    named = f"the command {shlex.join(['hqnn', '-m', *launch.arguments])!r} and its files"
    return UntrustedCodeError.of(study.folder, named, copies if copies.is_dir() else None)
