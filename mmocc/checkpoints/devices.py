"""Select a torch device."""

import torch

from mmocc.utils.errors import InputError, get_first_line


def resolve_device(device: str | None) -> str:
    """Return `device` if torch can use it. The default is "cuda" if available, else "cpu"."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.empty(0, device=device)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f"Cannot use the device {device!r}: {get_first_line(error)}") from error
    return device
