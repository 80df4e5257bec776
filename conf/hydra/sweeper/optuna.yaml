defaults:
  - sampler: grid
  - pruner: none
  - _self_

_target_: hydra_plugins.hqnn_sweeper.HqnnSweeper
_recursive_: false

params: {}        # key: sweep, as on the command line, which takes precedence
grids: []         # several such mappings: the sweep is their union, each crossed with params
refit: null       # such as {seed: range(5)}: each family's winner then trains on all folds, with each of these
n_trials: null    # distinct cells; null is the whole grid, or 20 for another sampler
n_jobs: null      # trials at a time; null fits cores and memory
timeout: null     # seconds after which no new trial starts
trial_timeout: null  # seconds after which a trial fails
objective: metric  # the validation metric; or a list of it with train_seconds or circuit_executions
mean_over: [seed, data.seed, data.bag]  # swept keys whose trials are averaged, not searched
storage: null     # an Optuna database URL in place of <output_dir>/optuna.log
dry_run: false
