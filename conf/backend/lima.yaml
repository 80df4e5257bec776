# Noisy simulation of the 5-qubit ibmq_lima. `hqnn devices` lists all snapshots.
defaults:
  - native
  - _self_

name: lima
