# Noisy 4 × 4 images of vertical bars or horizontal stripes.
defaults: [_keys, _self_]

name: bars_and_stripes
