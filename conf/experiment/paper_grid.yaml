# @package _global_
# hqnn -m experiment=paper_grid
# The 270 cells of Zaman et al., on MNIST digits 0-3.
defaults:
  - override /trainer: paper

study: paper_grid

hydra:
  sweeper:
    params:
      circuit: random,basic,strong
      layers: 2,3,4,5,6
      qubits: 4,9,16
      observable: x,y,z
      shots: 100,1024
