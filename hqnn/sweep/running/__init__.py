"""Where trials run: in this process, in forked workers, or in a cluster's jobs."""
