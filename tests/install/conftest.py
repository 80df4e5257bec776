"""Real installations of the project, outside the checkout and cut off from the network."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
SHIPPED = (
    "hqnn",
    "ensemble",
    "hydra_plugins",
    "conf",
    "pyproject.toml",
    "README.md",
    "LICENSE",
    ".gitignore",
)

# Every Python process of an installation starts with this. The log catches attempts that a library swallows.
NO_NETWORK = """
import sys

def refuse(event, arguments):
    connects = event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple)
    if connects or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        with open({log!r}, "a") as log:
            print(event, arguments, file=log)
        raise OSError("no network in this test")

sys.addaudithook(refuse)
"""


class Installation:
    """A virtual environment with hqnn of its own, which borrows the dependencies of the one under test."""

    def __init__(self, root, requirement):
        self.root, self.log = root, root / "network.log"
        venv.create(root, symlinks=True)
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": root}))
        # A folder named in a .pth file has its own .pth files ignored, and with them the editable checkout.
        (self.site / "borrowed.pth").write_text(f"{sysconfig.get_path('purelib')}\nimport no_network\n")
        (self.site / "no_network.py").write_text(NO_NETWORK.format(log=str(self.log)))
        options = "--no-index --no-deps --no-build-isolation --no-compile --ignore-installed"
        self.run(f"python -m pip --disable-pip-version-check install {options} '{requirement}'", root)
        assert self.run("python -c 'import hqnn; print(hqnn.__file__)'", root).startswith(str(self.site))
        self._borrow_compiled_kernels()

    def run(self, script, folder):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        environment["PATH"] = f"{self.root / 'bin'}{os.pathsep}{environment['PATH']}"
        done = subprocess.run(
            ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
        assert not self.log.exists(), self.log.read_text()
        return done.stdout

    def _borrow_compiled_kernels(self):
        """Spares each installation its first compilation. Numba accepts a cache whose source is as old."""
        for cached in (CHECKOUT / "hqnn").rglob("*.nb[ic]"):
            copy = self.site / cached.relative_to(CHECKOUT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(cached, copy)
        for source in (self.site / "hqnn" / "engine").rglob("*.py"):
            shutil.copystat(CHECKOUT / source.relative_to(self.site), source)


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    """A git repository of the working tree as it is now."""
    import hqnn

    # The installations borrow the kernels that this compiles.
    tiny = "model=vqc data=moons data.samples=40 trainer.epochs=1 shots=5"
    hqnn.run_trial(*tiny.split(), f"output_dir={tmp_path_factory.mktemp('warm')}")
    folder = tmp_path_factory.mktemp("sources")
    for name in SHIPPED:
        if (CHECKOUT / name).is_dir():
            shutil.copytree(CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(CHECKOUT / name, folder)
    author = "-c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false"
    subprocess.run(
        f"git init -q && git add . && git {author} commit -qm test", shell=True, cwd=folder, check=True
    )
    return folder


@pytest.fixture(scope="session")
def wheel(sources, tmp_path_factory):
    """Built from the source distribution, as a release is."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, sources], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def from_wheel(wheel, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("from_wheel"), wheel)


@pytest.fixture(scope="session")
def from_git(sources, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("from_git"), f"git+{sources.as_uri()}")
