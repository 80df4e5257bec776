_target_: optuna.samplers.CmaEsSampler
seed: 0
popsize: null
