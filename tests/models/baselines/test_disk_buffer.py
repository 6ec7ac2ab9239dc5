import pytest
import torch
from torch.testing import assert_close

from mmocc.models.baselines.disk_buffer import DiskTensorBuffer


def test_tensors_round_trip_with_interleaved_reads_and_writes(tmp_path):
    tensors = torch.arange(120.0).view(5, 2, 3, 4).transpose(1, 3)
    with open(tmp_path / "buffer", "w+b") as file:
        buffer = DiskTensorBuffer(file)
        buffer.extend(tensors[:3])
        assert_close(buffer[0], tensors[0])
        buffer.extend(tensors[3:])
        assert len(buffer) == 5
        for index in (4, 1, -2):
            assert_close(buffer[index], tensors[index])
        with pytest.raises(IndexError):
            buffer[5]
