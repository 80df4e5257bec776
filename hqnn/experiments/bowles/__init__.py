"""The models of Bowles, Ahmed and Schuld (arXiv:2403.07059). conf/experiment/bowles.yaml composes them."""
