# @package _global_
# hqnn -m experiment=search_quanv
# The best quanvolution for the 100 training images of paper_grid. search_cnn is its classical control.
defaults:
  - override /trainer: paper
  - override /hydra/sweeper/sampler: tpe

study: search_quanv
data: {val: 500, test: 1000}
trainer: {eval_every: 100}

hydra:
  sweeper:
    n_trials: 60
    n_jobs: 1  # so that the search repeats exactly
    params:
      data.deskew: "false,true"
      data.size: 14,28
      trainer.epochs: 5,10,20
      trainer.lr: tag(log,interval(1e-3,1e-1))
      trainer.weight_decay: 0,0.001,0.01
      circuit: random,basic,strong
      qubits: 4,9
      layers: range(1,5)
      observable: x,y,z
      encoding.scale: interval(0.5,3.2)
      model.stride: 2,3
