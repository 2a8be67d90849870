from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from app.artifacts import model_file


def test_a_thread_that_only_loads_files_keeps_torch_to_one_core():
    def load():
        torch.set_num_threads(2)
        model_file.tensors_of({"digests": np.zeros(2**18, np.uint8)})
        return torch.get_num_threads()

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(load).result() == 1
