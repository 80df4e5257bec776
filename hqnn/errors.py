"""Errors that are the user's to fix: the command line prints their message alone."""


class UserError(ValueError):
    """Bad input. The message names the key or file, the value and what is allowed."""


class UnsupportedCircuitError(UserError):
    """A gate, measurement or size that the chosen backend cannot run."""
