# @package _global_
# hqnn -m experiment=search_best
# A winner by validation of search_quanv and of search_cnn over five seeds, with the quanvolution's controls.
defaults:
  - override /trainer: paper

study: search_best
data: {val: 500, test: 1000, deskew: true}
trainer: {eval_every: 100}

hydra:
  sweeper:
    params:
      seed: range(5)
    grids:
      - {trainer.epochs: 10, trainer.lr: 0.0114, encoding.scale: 1.93, model.stride: 3, controls: true}
      - {model: cnn, model.filters: 4, trainer.epochs: 20, trainer.lr: 0.0025, trainer.weight_decay: 0.001}
