# 1,797 handwritten digits of 8 × 8 pixels.
defaults: [_keys, _self_]

name: digits
