import pytest


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As the commands do. On busy cores, torch's threads make training many times slower."""
    import torch

    torch.set_num_threads(1)
