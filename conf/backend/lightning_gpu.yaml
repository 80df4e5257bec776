# PennyLane's lightning.gpu; needs the gpu extra.
defaults:
  - native
  - _self_

name: lightning_gpu
