"""Initialize a model from a checkpoint that may have different classes."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from torch import nn

from mmocc.checkpoints.checkpoint_format import Checkpoint, load_weights_strict
from mmocc.models import VideoDetector


def load_fine_tuning_weights(
    model: VideoDetector, checkpoint: Checkpoint, source: str | Path
) -> None:
    """Load a checkpoint's weights, matching classes by name.

    The outputs of a new class keep their initial values. A top-level module that only one of the
    two models has, such as the temporal neck, is skipped.

    Args:
        model: An initialized model, modified in place.
        checkpoint: The trained model.
        source: The file that errors name.
    """
    initial, trained = model.state_dict(), checkpoint.state_dict
    shared_modules = {"detector"} | (
        {*map(_get_root_module, initial)} & {*map(_get_root_module, trained)}
    )
    weights = {name: trained[name] for name in trained if _get_root_module(name) in shared_modules}
    weights |= {
        name: initial[name] for name in initial if _get_root_module(name) not in shared_modules
    }
    old_row_keys = dict(_iterate_class_layers(model, checkpoint.classes))
    new_row_keys = dict(_iterate_class_layers(model, model.classes))
    for name in initial.keys() & weights.keys():
        trained_tensor, initial_tensor = weights[name], initial[name]
        if trained_tensor.shape[1:] != initial_tensor.shape[1:] or not (
            trained_tensor.ndim and initial_tensor.ndim
        ):
            continue
        layer = name.rpartition(".")[0]
        if (
            layer in new_row_keys
            and len(trained_tensor) == len(old_row_keys[layer])
            and len(initial_tensor) == len(new_row_keys[layer])
        ):
            trained_rows = dict(zip(old_row_keys[layer], trained_tensor, strict=True))
            weights[name] = initial_tensor.clone()
            for row, row_key in zip(weights[name], new_row_keys[layer], strict=True):
                row.copy_(trained_rows.get(row_key, row))
        elif (
            len(checkpoint.classes) != len(model.classes)
            and "head" in name
            and len(trained_tensor) != len(initial_tensor)
        ):
            weights[name] = initial_tensor
    load_weights_strict(model, weights, source)


def _get_root_module(weight_name: str) -> str:
    return weight_name.partition(".")[0]


def _iterate_class_layers(
    model: VideoDetector, classes: Sequence[str]
) -> Iterator[tuple[str, Sequence[object]]]:
    """Yield each layer with per-class outputs, and a key for each output row under `classes`."""
    for prefix, head in model.named_modules():
        if "rpn_head" in prefix or getattr(head, "num_classes", None) != len(model.classes):
            continue
        for name, layer in head.named_children():
            if name == "fc_reg" and not getattr(head, "reg_class_agnostic", True):
                yield f"{prefix}.{name}", list(product(classes, range(4)))
            elif name.endswith("_cls") and isinstance(layer, nn.Linear | nn.Conv2d):
                # Each anchor has a row for each class, and then an optional background row.
                rows_per_anchor = getattr(head, "cls_out_channels", len(layer.weight))
                if (background_count := rows_per_anchor - len(model.classes)) in (0, 1):
                    anchors = range(len(layer.weight) // rows_per_anchor)
                    yield (
                        f"{prefix}.{name}",
                        list(product(anchors, [*classes, *[None] * background_count])),
                    )
