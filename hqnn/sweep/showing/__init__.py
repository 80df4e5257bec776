"""What a sweep shows: its plan, its progress, its closing tables, and what Optuna and MLflow display."""
