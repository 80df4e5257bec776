# hidden_manifold with ten features, by the manifold's dimension (Bowles, Ahmed and Schuld).
defaults: [_keys, _self_]

name: hidden_manifold_diff
difficulty: 4
shuffle_folds: false
