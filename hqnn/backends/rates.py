"""`backend=noisy`: the circuit as written, with the user's own error rates after every gate."""

import math
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from hqnn.backends.lowering import NoisyCircuit, lowered
from hqnn.backends.mixed import MixedProgram
from hqnn.backends.overrotation import Overrotation, entangling_excess
from hqnn.backends.readings import Readout
from hqnn.backends.simulated_noise import SimulatedNoise
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit, Gate, Noise


class RatesBackend(SimulatedNoise):
    def folded(self, circuit: Circuit, times: int) -> MixedProgram:
        return MixedProgram(circuit, partial(_with_rates, self.config, times), self.config.mitigate_readout)


@lru_cache(maxsize=256)
def _with_rates(config: BackendConfig, times: int, circuit: Circuit) -> NoisyCircuit:
    """Each gate G becomes G G† G…, `times` in all, and each of those has its errors."""
    overrotation, decay = Overrotation.of(config), _decay(config)
    gates: list[Gate] = []
    channels: list[Noise] = []
    for name, wires, angle in circuit.gates:
        excess = overrotation.at(wires)
        for index in range(times):
            if excess and len(wires) == 2:
                channels.append(
                    Noise.from_kraus(len(gates), wires, [entangling_excess(name == "CZ", excess)])
                )
            gates.append(Gate(name, wires, angle.times((-1) ** index * (1 + excess))))
            channels += [Noise(len(gates), (wire,), decay) for wire in wires]
    readout = (Readout(contrast=1 - 2 * config.readout),) * len(circuit.measured)
    return lowered(replace(circuit, gates=tuple(gates), channels=tuple(channels)), readout)


def _decay(config: BackendConfig) -> tuple[float, ...]:
    """PennyLane's DepolarizingChannel, AmplitudeDamping and PhaseDamping in turn, as `Noise.transfer`."""
    survival, excited = 1 - 4 / 3 * config.depolarizing, 1 - config.damping
    coherent = survival * math.sqrt(excited * (1 - config.dephasing))
    matrix = np.diag([1, survival * excited, coherent, coherent])
    matrix[1, 0] = config.damping
    return tuple(matrix.ravel().tolist())
