# One circle inside another.
defaults: [_keys, _self_]

name: circles
