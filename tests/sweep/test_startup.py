import subprocess
import sys

SCRIPT = """
import sys
from types import ModuleType
from hqnn.startup import preload_training

preload_training(has_circuits=True)
bound = [
    value
    for name, module in list(sys.modules.items())
    if name.startswith("pennylane")
    for value in vars(module).values()
]
assert bound
for value in bound:
    assert not type(value).__module__.startswith("hqnn"), value
    if isinstance(value, ModuleType):
        assert sys.modules.get(value.__name__, value) is value, value
"""


def test_preloading_leaves_pennylane_bound_to_the_real_modules():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
