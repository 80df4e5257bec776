# @package _global_
# hqnn -m experiment=quickstart
# Three circuit families at three sizes, exact and with shots, on MNIST digits 0-3.
defaults:
  - override /trainer: paper

study: quickstart
layers: 2

hydra:
  sweeper:
    params:
      circuit: random,basic,strong
      qubits: 4,9,16
      shots: exact,1024
