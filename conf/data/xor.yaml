# Four clusters in the plane, with opposite corners in one class.
defaults: [_keys, _self_]

name: xor
