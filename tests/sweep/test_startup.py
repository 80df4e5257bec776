import subprocess
import sys

SCRIPT = """
import sys
from hqnn.startup import preload_training

preload_training(has_circuits=True)
assert not {"matplotlib", "scipy.stats", "requests"} & sys.modules.keys()

import pennylane as qml

@qml.qnode(qml.device("default.qubit", seed=0), shots=1000)
def circuit():
    return qml.expval(3 * qml.Z(0) + qml.X(0))

figure, _ = qml.draw_mpl(circuit)()
assert type(figure) is sys.modules["matplotlib.figure"].Figure
assert abs(qml.transforms.split_non_commuting(circuit, shot_dist="weighted_random", seed=0)() - 3) < 0.3
assert "scipy.stats" in sys.modules
"""


def test_pennylane_features_whose_imports_were_deferred_still_work():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
