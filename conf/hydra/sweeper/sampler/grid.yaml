# Every cell once. The seed picks the cells if n_trials is fewer than the grid has.
seed: 0
