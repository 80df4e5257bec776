# The parity of a point's side of several planes, in ten features (Bowles, Ahmed and Schuld).
defaults: [_keys, _self_]

name: hyperplanes_diff
difficulty: 4
shuffle_folds: false
