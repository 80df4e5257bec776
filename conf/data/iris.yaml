# 150 flowers, 4 measurements, 3 species.
defaults: [_keys, _self_]

name: iris
