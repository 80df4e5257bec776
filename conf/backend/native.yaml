# hqnn's own ideal simulator. Every other backend starts from these keys and reads those that apply to it.
name: native

# IBM snapshots and hardware
physical_qubits: null # one per wire, such as [0,1,3,4]; null lets the transpiler choose
optimization_level: 2
seed: 0 # of the transpiler
mitigate_readout: false

# IBM snapshots
noise: 1.0 # multiplies every noise rate; 0 is ideal

# IBM hardware
hardware: false
account: null # the name of a saved account; null is the default one
budget_seconds: 60 # device time for the whole study
