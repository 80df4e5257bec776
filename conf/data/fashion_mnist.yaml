# All 70,000 Fashion-MNIST images, downloaded from OpenML on first use.
defaults: [_keys, _self_]

name: fashion_mnist
