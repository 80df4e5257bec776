# max_resource is the largest trainer.epochs of the sweep unless you set it.
_target_: optuna.pruners.HyperbandPruner
min_resource: 1
max_resource: null
reduction_factor: 3
