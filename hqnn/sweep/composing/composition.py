"""From overrides to trial configs.

Hydra needs a tenth of a second to compose a config, longer than many trials take. So it composes each
combination of config groups once, and the plain values of a cell are set on a copy.
"""

import copy
import os
import re
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from hqnn.config import TrialConfig, load_config
from hqnn.config.portable import portable_folder, portable_text
from hqnn.config.schema import refuse_reserved_study
from hqnn.errors import UserError
from hqnn.sweep.composing.derived import Deriver
from hqnn.sweep.composing.hydra_setup import CONF_DIR, OWN_FOLDER, make_loader
from hqnn.sweep.composing.space import Cell, Grid, cells, parse_overrides
from hqnn.sweep.composing.spelling import refuse_respelled_yaml
from hqnn.wording import did_you_mean, without_secrets

# Groups that stand for one value, which can be typed whether or not it has a file: qubits=6.
_VALUE_GROUPS = ("qubits", "shots", "observable")
_OUR_HYDRA = ("hydra/sweeper=optuna", "hydra.job.name=hqnn")
_HYDRA_KEY = re.compile(r"[+~]*hydra[./]")
_OUTPUT_ELSEWHERE = re.compile(r"""\+*output_dir=['"]?[/~]""")


class Composer:
    """The configs of one command. `typed` holds its overrides, but for Hydra's own."""

    def __init__(self, overrides: Iterable[str], loader: ConfigLoader, config_name: str = "config") -> None:
        overrides = list(overrides)
        self.loader = loader
        self.config_name = config_name
        self.hydra_overrides = list(dict.fromkeys([*_OUR_HYDRA, *filter(_HYDRA_KEY.match, overrides)]))
        self.typed: Grid = parse_overrides((o for o in overrides if not _HYDRA_KEY.match(o)), self.loader)
        self._deriver = Deriver()
        self._options: dict[str, list[str]] = {}
        self._choices: dict[tuple[str, str], bool] = {}
        self._composed: dict[tuple[str, ...], dict[str, Any]] = {}

    def stored_command(self, overrides: Iterable[str]) -> list[str]:
        """The arguments that compose the same configs in any project that has the study's files."""
        options = [f"--config-dir={portable_folder(folder)}" for folder in self._own_folders()]
        options += [] if self.config_name == "config" else [f"--config-name={self.config_name}"]
        texts = (portable_text(without_secrets(each)) for each in overrides)
        return options + [text for text in texts if not _OUTPUT_ELSEWHERE.match(text)]

    def own_files(self) -> dict[str, bytes]:
        """The user's config files that were composed so far, as a study carries them."""
        files = {}
        for folder, groups in product(self._own_folders(), self._composed):
            overrides = [*self.hydra_overrides, *groups]
            for default in self.loader.compute_defaults_list(
                self.config_name, overrides, RunMode.MULTIRUN
            ).defaults:
                name = f"{default.config_path.removesuffix('.yaml')}.yaml"
                if (folder / name).is_file():
                    text = portable_text(without_secrets((folder / name).read_text(encoding="utf-8")))
                    files[os.path.normpath(portable_folder(folder) / name)] = text.encode()
        return files

    def _own_folders(self) -> list[Path]:
        paths = self.loader.get_search_path().get_path()
        return [Path(each.path.removeprefix("file://")) for each in paths if each.provider == OWN_FOLDER]

    def master(self) -> DictConfig:
        """Hydra's whole config under the options that are not swept: it sets up sweeper and launcher."""
        groups, _ = self._split(next(cells(axis for axis in self.typed.values() if not axis.is_swept)))
        config = self._compose(groups)
        self._composed[groups] = _without_hydra(config)
        return config

    def mapping(self, cell: Cell) -> dict[str, Any]:
        """One cell's config as plain values, not yet validated."""
        groups, values = self._split(cell)
        if groups not in self._composed:
            self._composed[groups] = _without_hydra(self._compose(groups))
        mapping = copy.deepcopy(self._composed[groups])
        for key, value in values.items():
            _assign(mapping, key, copy.deepcopy(value))
        mapping = resolve(OmegaConf.create(mapping)) if "${" in repr(mapping) else mapping
        if reference := mapping.pop("derive", None):
            for key, value in self._deriver.keys(str(reference), mapping).items():
                _assign(mapping, key, value)
        return mapping

    def config(self, cell: Cell) -> TrialConfig:
        config = load_config(self.mapping(cell))
        refuse_reserved_study(config.study)
        return config

    def only_cell(self) -> Cell:
        """The cell of a command that sweeps nothing."""
        for axis in self.typed.values():
            if axis.is_swept:
                raise UserError(
                    f"{axis.name} has several values, and one trial takes one. Sweep them with `hqnn -m`, "
                    f"or write a list as {axis.name}=[a,b]."
                )
        return next(cells(self.typed.values()))

    def options(self, group: str) -> list[str]:
        """The options of a config group; none if the key is not a group."""
        if group not in self._options:
            searchpath = [o for o in self.hydra_overrides if o.startswith("hydra.searchpath")]
            name = self.config_name if searchpath else None
            self._options[group] = self.loader.get_group_options(
                group, config_name=name, overrides=searchpath
            )
        return self._options[group]

    def _split(self, cell: Cell) -> tuple[tuple[str, ...], Cell]:
        """A cell's choices of config groups, as overrides, and its plain values."""
        groups, values = [], {}
        for key, value in cell.items():
            if key == "+experiment":  # Hydra's usual spelling, for apps whose defaults do not list it
                key = "experiment"
            group = key.lstrip("+~").partition("@")[0]
            if "." in group or isinstance(value, dict) or not self.options(group):
                values[key] = value
            elif value is None:
                groups.append(key if key.startswith("~") else f"{key}=null")
            elif self._is_choice(group, str(value)):
                groups.append(f"{key}={QuotedString(str(value), Quote.single).with_quotes()}")
            elif group == "backend":  # any calibration snapshot by name; the backend checks it
                groups.append("backend=native")
                values = {"backend.name": value} | values
            elif group in _VALUE_GROUPS:
                values[key] = value
            else:
                raise UserError(_unknown_option(group, str(value), self.options(group)))
        return tuple(groups), values

    def _is_choice(self, group: str, option: str) -> bool:
        """Whether the option has a file, and one that does more than set the group's own value."""
        if (group, option) not in self._choices:
            is_choice = option in self.options(group)
            if is_choice and group in _VALUE_GROUPS:
                path = f"{group}/{option}.yaml"
                file = next(
                    (s.load_config(path) for s in self.loader.get_sources() if s.is_config(path)), None
                )
                is_choice = not file or {k: str(v) for k, v in resolve(file.config).items()} != {
                    group: option
                }
            self._choices[group, option] = is_choice
        return self._choices[group, option]

    def _compose(self, groups: tuple[str, ...]) -> DictConfig:
        try:
            config = self.loader.load_configuration(
                self.config_name, [*self.hydra_overrides, *groups], RunMode.MULTIRUN
            )
        except (HydraException, yaml.YAMLError, ValueError, OSError) as error:
            raise UserError(self._explain(error)) from None
        self._check_own_files(config.hydra.runtime)
        return config

    def _check_own_files(self, runtime: DictConfig) -> None:
        folders = {Path(source.path) for source in runtime.config_sources if source.schema == "file"}
        for folder in folders - {CONF_DIR}:
            chosen = [f"{group.partition('@')[0]}/{option}" for group, option in runtime.choices.items()]
            for name in (self.config_name, *chosen):
                refuse_respelled_yaml(folder, name)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, MissingConfigException) and error.options:
            group, _, option = str(error.missing_cfg_file).rpartition("/")
            return _unknown_option(group, option, list(error.options))
        if isinstance(error, MissingConfigException):
            return (
                f"No config file {error.missing_cfg_file}.yaml was found. Name its folder with --config-dir."
            )
        if unknown := re.search(r"Could not override '(hydra[\w./]+)'", str(error)):
            return f"{unknown[1]} is not a key or group. `hqnn --cfg hydra` shows them."
        return " ".join(f"{error} {error.__cause__ or ''}".partition("full_key")[0].split())


def compose_config(overrides: Iterable[str], config_dir: Path | str | None = None) -> TrialConfig:
    """The validated config of the one trial that `hqnn` would run with these overrides."""
    composer = Composer(overrides, make_loader(config_dir))
    return composer.config(composer.only_cell())


def resolve(node: Any) -> Any:
    """A config node as plain values, with its interpolations filled in."""
    try:
        return OmegaConf.to_container(node, resolve=True)
    except OmegaConfBaseException as error:
        raise UserError(f"Cannot fill in {error.full_key}: {str(error).splitlines()[0]}") from None


def _without_hydra(config: DictConfig) -> dict[str, Any]:
    mapping: Any = OmegaConf.to_container(config)
    del mapping["hydra"]
    return mapping


def _assign(mapping: dict[str, Any], key: str, value: Any) -> None:
    """Set or, after `~`, remove a dotted key. The schema refuses the keys that it does not know."""
    *sections, last = key.lstrip("+~").split(".")
    for section in sections:
        if mapping.get(section) is None:
            mapping[section] = {}
        mapping = mapping[section]
        if not isinstance(mapping, dict):
            raise UserError(f"{key} is not a key: {section} takes a value, as in {section}={mapping}.")
    if key.startswith("~"):
        mapping.pop(last, None)
    elif isinstance(value, dict) and isinstance(mapping.get(last), dict):
        for inner, each in value.items():
            _assign(mapping[last], inner, each)
    else:
        mapping[last] = value


def _unknown_option(group: str, option: str, options: list[str]) -> str:
    options = [each for each in options if not each.startswith("_")]
    hint = did_you_mean(option.lower(), options)
    return f"{group}={option} is not an option.{hint} Allowed: {', '.join(options)}."
