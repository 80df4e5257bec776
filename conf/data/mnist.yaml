# The 5,000 MNIST images that come with the installation, 500 of each digit.
defaults: [_keys, _self_]

name: mnist
classes: [0, 1, 2, 3]
train: 100
val: 100
test: 100
