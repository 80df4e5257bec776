# Two interleaved half circles in the plane.
defaults: [_keys, _self_]

name: moons
