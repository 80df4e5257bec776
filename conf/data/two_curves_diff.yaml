# two_curves with ten features, by the curves' degree (Bowles, Ahmed and Schuld).
defaults: [_keys, _self_]

name: two_curves_diff
difficulty: 4
shuffle_folds: false
