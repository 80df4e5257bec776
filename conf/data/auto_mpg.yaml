# 392 cars, 7 measurements, and miles per gallon. For task=regression.
defaults: [_keys, _self_]

name: auto_mpg
