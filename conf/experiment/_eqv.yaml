# @package _global_
# What the experiments after Qin et al. share. docs/paper-eqv.md says which settings are the paper's.
defaults:
  - override /model: vqc
  - override /circuit: variant
  - _self_

qubits: 4
layers: 2
shots: 1024
circuit: {seed: 0}
model: {head: none, input_scales: false}
encoding: {scale: 3.0}
data: {classes: [1, 9], train: 300, val: 300, test: 400, size: 4}
trainer: {epochs: 30, batch_size: 100, lr: 0.1, schedule: cosine, eval_every: 10}

hydra:
  sweeper:
    params:
      data.seed: range(5)
