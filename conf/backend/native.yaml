# hqnn's own ideal simulator. Every other backend starts from these keys and reads those that apply to it.
name: native

# IBM snapshots and hardware
physical_qubits: null # one per wire, such as [0,1,3,4]; null lets the transpiler choose
optimization_level: 2
seed: 0 # of the transpiler

# All that have noise
mitigate_readout: false
zne: false # extrapolate to zero noise; true folds each gate [1,3,5] times

# IBM snapshots
noise: 1.0 # multiplies every calibrated error rate; 0 is ideal
crosstalk: false # the calibrated ZZ between neighbours; a number multiplies it

# backend=noisy: chances after each gate, on each of its wires, and of a flipped bit at measurement
depolarizing: 0.0
damping: 0.0
dephasing: 0.0
readout: 0.0

# IBM snapshots and backend=noisy
overrotation: 0.0 # standard deviation of each gate's angle, as a fraction of it; your assumption
day: 0 # each day draws other over-rotations

# IBM hardware
hardware: false
account: null # the name of a saved account; null is the default one
budget_seconds: 60 # device time for the whole study
