# Noisy simulation of the 7-qubit ibm_oslo. `hqnn devices` lists all snapshots.
defaults:
  - native
  - _self_

name: oslo
