# @package _global_
# hqnn -m experiment=eqv_qubits && hqnn vote outputs/eqv_qubits --by qubits
# Two, four and six qubits on each device that has them, on digits 1 and 9.
defaults: [_eqv, _self_]

study: eqv_qubits

hydra:
  sweeper:
    params:
      circuit.seed: 0,1,2
    grids:
      - {qubits: "2,4", backend: "lima,belem,quito,nairobi,oslo"}
      - {qubits: "6", backend: "nairobi,oslo"}
