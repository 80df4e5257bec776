# Noisy simulation of the 5-qubit ibmq_quito. `hqnn devices` lists all snapshots.
defaults:
  - native
  - _self_

name: quito
