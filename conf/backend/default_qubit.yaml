# PennyLane's default.qubit.
defaults:
  - native
  - _self_

name: default_qubit
