"""Which circuits the compiled training loop can run by itself, on which backends."""

from dataclasses import replace
from functools import lru_cache

from hqnn.backends.configured import make_backend
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit
from hqnn.engine.descent.circuit_memory import CompiledCircuit, State
from hqnn.engine.descent.pure_state import PureState
from hqnn.engine.planning import plan_statevector
from hqnn.engine.sampling import FEWEST_DRAWS

_MOST_WIRES = 24
_MOST_BITS = 13  # a larger state may gain from threads, or from being striped
_MOST_SAMPLED_WIRES = 10  # more are sampled in independent parts
_MOST_NOISY_WIRES = 8


def may_compile(backend: BackendConfig, wires: int, shots: int | None, gradient: str) -> bool:
    """From the settings alone. Mitigated shots and extrapolation need their own arithmetic."""
    if gradient in ("parameter_shift", "spsa") or (
        shots and (shots < FEWEST_DRAWS or wires > _MOST_SAMPLED_WIRES)
    ):
        return False
    if backend.name == "native":
        return wires <= _MOST_WIRES
    is_plain = len(backend.folds) == 1 and not (shots and backend.mitigate_readout)
    return backend.is_noisy and not backend.is_hardware and is_plain and wires <= _MOST_NOISY_WIRES


@lru_cache(maxsize=64)
def compiled_circuit(
    circuit: Circuit, backend: BackendConfig, shots: int | None, gradient: str
) -> CompiledCircuit | None:
    """None if it stays with its layer."""
    if circuit.marginals or circuit.channels or not may_compile(backend, circuit.n_wires, shots, gradient):
        return None
    read = replace(circuit, marginals=(circuit.measured,)) if shots else circuit
    state = _pure_state(read) if backend.name == "native" else _mixed_state(read, backend)
    return CompiledCircuit(circuit, state, shots, gradient == "matched") if state else None


def _pure_state(circuit: Circuit) -> State | None:
    plan = plan_statevector(circuit)
    return PureState(plan) if plan.bits <= _MOST_BITS else None


def _mixed_state(circuit: Circuit, backend: BackendConfig) -> State | None:
    from hqnn.backends.mixed import MixedProgram
    from hqnn.engine.density.simulator import DensitySimulator
    from hqnn.engine.descent.mixed_state import MixedState

    program = None if circuit.prepared else make_backend(backend).prepare(circuit)
    if not isinstance(program, MixedProgram) or not (exact := program.methods.exact):
        return None
    is_small = isinstance(exact.simulator, DensitySimulator) and not exact.simulator.saved_vectors
    return MixedState(exact.simulator, program.angles) if is_small else None  # type: ignore[arg-type]
