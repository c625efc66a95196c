import pytest
import torch


@pytest.fixture(scope="session", autouse=True)
def one_torch_thread():
    """As in the pipeline: sums vary with the number of threads, and small batches are slower on several."""
    torch.set_num_threads(1)
