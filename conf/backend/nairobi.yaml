# Noisy simulation of the 7-qubit ibm_nairobi. `hqnn devices` lists all snapshots.
defaults:
  - native
  - _self_

name: nairobi
