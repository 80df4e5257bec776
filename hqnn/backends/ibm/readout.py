"""A calibrated qubit's readout error. A 1 is misread more often than a 0."""

from hqnn.backends.ibm.calibration import Qubit
from hqnn.backends.readings import Readout


def response(qubit: Qubit, multiplier: float = 1.0) -> Readout:
    error = qubit.reads_one_for_zero + qubit.reads_zero_for_one
    contrast = (1 - error) ** multiplier
    asymmetry = (qubit.reads_zero_for_one - qubit.reads_one_for_zero) / error if error else 0.0
    return Readout(asymmetry * (1 - contrast), contrast)
