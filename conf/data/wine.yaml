# 178 wines, 13 measurements, 3 cultivars.
defaults: [_keys, _self_]

name: wine
