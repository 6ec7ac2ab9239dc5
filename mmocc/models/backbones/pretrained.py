"""Load pretrained weights from the Hugging Face hub or a safetensors file."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from mmocc.utils.errors import InputError, get_first_line
from mmocc.utils.hub import parse_hub_name, silence_hub_retries


def download_hub_file(source: str, filename: str) -> Path:
    """Return the cached path of a file of a hub repository, downloading it if necessary.

    Args:
        source: `[hf://]ORG/NAME[@REVISION]`, where the revision is a commit, a tag or a branch.
        filename: The path of the file within the repository.

    Returns:
        The path of the file in the local cache.

    Raises:
        OSError: The download failed or was interrupted.
        ValueError: `source` is malformed.
    """
    from huggingface_hub import hf_hub_download

    repository, revision = parse_hub_name(source)
    try:
        with silence_hub_retries():
            return Path(hf_hub_download(repository, filename, revision=revision))
    except (OSError, ValueError):
        raise
    except Exception as error:  # The HTTP and Xet transports share no narrower base class.
        raise OSError(f"the download did not complete: {get_first_line(error)}") from error


def read_weights(source: str) -> dict[str, Tensor]:
    """Read a state dict in safetensors format.

    Args:
        source: A `.safetensors` path, or a hub repository as `[hf://]ORG/NAME[@REVISION]`.

    Returns:
        The CPU tensors by name.
    """
    is_local = source.endswith(".safetensors")
    try:
        return load_file(source if is_local else download_hub_file(source, "model.safetensors"))
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"{source}: cannot load these weights ({get_first_line(error)}). Pass a local copy of "
            "the repository's model.safetensors instead; for a backbone, use `cfg_options` "
            "model.backbone_weights=FILE.safetensors."
        ) from error


def load_backbone(backbone: nn.Module, source: str) -> None:
    """Load every tensor of a backbone in place.

    Args:
        backbone: The module to initialize.
        source: As in `read_weights`. Extra tensors, such as a classifier's, are ignored.
    """
    weights, state_dict = read_weights(source), backbone.state_dict()
    for name, tensor in state_dict.items():
        if name in weights and weights[name].shape == tensor.shape:
            state_dict[name] = weights[name]
        elif not name.endswith("num_batches_tracked"):
            raise InputError(f"{source}: has no tensor {name} of shape {tuple(tensor.shape)}.")
    backbone.load_state_dict(state_dict)
