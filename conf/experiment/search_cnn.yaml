# @package _global_
# hqnn -m experiment=search_cnn
# The classical control of search_quanv: the same data, sampler, budget and training options.
defaults:
  - override /model: cnn
  - override /trainer: paper
  - override /hydra/sweeper/sampler: tpe

study: search_cnn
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
      model.filters: 4,8,16,32
