_target_: optuna.samplers.QMCSampler
seed: 0
scramble: true
