"""What shipped experiments need beyond the core. It enters by `function` keys, as a user's code does."""
