# @package _global_
# Our best 4-qubit member: deskewed images, 16 principal components uploaded several times with trainable
# scales, and a linear head. eqv_search chose its depth and scale.
defaults:
  - _eqv
  - _self_
  - override /encoding: reupload

layers: 12
model: {head: linear, input_scales: true, repeats: 3}
encoding: {per_layer: 1}
data: {size: null, deskew: true, pca: 16, scaling: shared}
trainer: {epochs: 60, batch_size: 50, lr: 0.05, eval_every: 20}
