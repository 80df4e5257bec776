# @package _global_
# Our best 4-qubit member: deskewed images, 16 principal components uploaded several times with trainable
# scales, and a linear head. eqv_search chose its depth, uploads and scale. Each grid sets model.repeats, which
# the classical models beside it do not have. There is one test set, which the search never sees.
defaults:
  - _self_
  - override /model: vqc
  - override /circuit: variant
  - override /encoding: reupload

qubits: 4
layers: 8
shots: 1024
data: {classes: [1, 9], train: 300, val: 300, test: 400, folds: 2, deskew: true, pca: 16, scaling: shared}
trainer: {epochs: 60, batch_size: 50, lr: 0.05, schedule: cosine, eval_every: 20}
