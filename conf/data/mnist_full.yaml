# All 70,000 MNIST images, downloaded from OpenML on first use.
defaults: [_keys, _self_]

name: mnist_full
