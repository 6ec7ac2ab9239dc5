"""A file-backed tensor list, so that a long lookahead needs constant memory."""

from collections.abc import Iterable
from io import BufferedIOBase

import torch
from torch import Tensor


class DiskTensorBuffer:
    """A list of tensors of one shape and dtype. Items are read back as CPU tensors.

    Args:
        file: An empty, seekable binary file, which the caller closes.
    """

    def __init__(self, file: BufferedIOBase) -> None:
        self._file, self._length = file, 0

    def __len__(self) -> int:
        return self._length

    def extend(self, tensors: Iterable[Tensor]) -> None:
        """Append `tensors` to the file."""
        for tensor in tensors:
            self._last_tensor = tensor.cpu().contiguous()
            self._file.seek(self._length * self._last_tensor.nbytes)
            self._file.write(self._last_tensor.numpy().data)
            self._length += 1

    def __getitem__(self, index: int) -> Tensor:
        index = range(self._length)[index]  # Resolves a negative index and checks the bounds.
        tensor = torch.empty_like(self._last_tensor)
        self._file.seek(index * tensor.nbytes)
        self._file.readinto(tensor.numpy().data)
        return tensor
