"""Which trials run, in what order, and which are pruned."""
