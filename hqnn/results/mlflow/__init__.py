"""MLflow as a view of the trial folders: one experiment per study, one run per trial."""
