# One period of a sine wave. For task=regression.
defaults: [_keys, _self_]

name: sine
