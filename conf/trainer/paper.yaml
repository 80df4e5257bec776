# The protocol of Zaman et al.
defaults: [converge, _self_]

epochs: 5
batch_size: 5
lr: 0.01
class_weight: none
