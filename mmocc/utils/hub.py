"""Names of Hugging Face hub repositories."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HUB_SCHEME = "hf://"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\S*)?")
_FILE_SUFFIXES = (".onnx", ".pt", ".pkl", ".ckpt", ".npz", ".pth", ".py", ".safetensors")


def is_transformers_model(name: str | Path) -> bool:
    """Return whether `name` is a hub repository, or a directory with a `transformers` model."""
    if Path(name).exists():
        return Path(name, "config.json").is_file()
    is_file_name = Path(name).suffix in _FILE_SUFFIXES
    return str(name).startswith(HUB_SCHEME) or bool(
        not is_file_name and _HUB_NAME.fullmatch(str(name))
    )


def parse_hub_name(name: str) -> tuple[str, str | None]:
    """Split `[hf://]ORG/NAME[@REVISION]` into the repository and a commit, tag, branch or None."""
    if os.path.isdir(name):
        return name, None
    repository, separator, revision = name.removeprefix(HUB_SCHEME).partition("@")
    if separator and not revision:
        raise ValueError("expected a commit, a tag or a branch after '@'")
    return repository, revision or None


@contextmanager
def silence_hub_retries() -> Iterator[None]:
    """Hide the hub client's warning for each retry. The caller reports the final error once."""
    hub_logger = logging.getLogger("huggingface_hub")
    previous_level = hub_logger.level
    if "HF_HUB_VERBOSITY" not in os.environ:
        hub_logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        hub_logger.setLevel(previous_level)
