_target_: optuna.samplers.GPSampler
seed: 0
n_startup_trials: 10
