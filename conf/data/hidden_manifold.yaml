# A manifold of six dimensions, labelled by a random network (Bowles, Ahmed and Schuld).
defaults: [_keys, _self_]

name: hidden_manifold
features: 4
shuffle_folds: false
