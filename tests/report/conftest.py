import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from hqnn.analysis import read_design

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture(scope="session")
def synthetic():
    return SimpleNamespace(**runpy.run_path(str(SCRIPTS / "benchmarks" / "synthetic_study.py")))


@pytest.fixture
def paper_claims():
    return SimpleNamespace(**runpy.run_path(str(SCRIPTS / "paper_claims.py")))


@pytest.fixture
def design_of(synthetic, tmp_path):
    """Writes a study of made-up trials, given as cells or as the axes of a grid, and reads its design."""

    def make(cells, accuracy=lambda cell: 0.8, name="study", **options):
        cells = synthetic.grid(cells) if isinstance(cells, dict) else cells
        return read_design(synthetic.write_study(tmp_path / name, cells, accuracy, **options))

    return make
