# Points in a cube, parted by a plane (Bowles, Ahmed and Schuld).
defaults: [_keys, _self_]

name: linearly_separable
features: 4
shuffle_folds: false
