"""From overrides and config files to the config of each cell."""
