# Two Fourier curves of degree 5, side by side (Bowles, Ahmed and Schuld).
defaults: [_keys, _self_]

name: two_curves
features: 4
shuffle_folds: false
