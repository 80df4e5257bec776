# 442 patients, 10 measurements, and the disease's progress a year later. For task=regression.
defaults: [_keys, _self_]

name: diabetes
