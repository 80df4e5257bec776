# PennyLane's lightning.qubit.
defaults:
  - native
  - _self_

name: lightning
