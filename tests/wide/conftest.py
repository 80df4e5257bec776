import pytest
import torch


@pytest.fixture(autouse=True)
def without_autograd_in_programs():
    """Programs are called with autograd off. The references turn it on for themselves."""
    with torch.no_grad():
        yield
