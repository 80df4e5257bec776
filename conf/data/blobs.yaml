# Three Gaussian clusters in four dimensions.
defaults: [_keys, _self_]

name: blobs
