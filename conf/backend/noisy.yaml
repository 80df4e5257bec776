# Error rates of your own: backend=noisy backend.depolarizing=0.01 backend.readout=0.02
defaults:
  - native
  - _self_

name: noisy
