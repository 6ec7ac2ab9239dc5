import pytest
import torch
import torchvision
from mmdet.registry import MODELS
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close

from mmocc import InputError
from mmocc.checkpoints.config_loading import read_config
from mmocc.models.backbones.pretrained import load_backbone, read_weights
from mmocc.models.backbones.vgg import VGG16


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ("frame_vgg16_staged", "vgg16"),
        ("frame_r50_assembly", "resnet50"),
        ("frame_rfcn_r101_vid", "resnet101"),
    ],
)
def test_backbone_keys_and_shapes_match_published_weights(config, name):
    """timm's `tv_in1k` repositories hold torchvision's models under torchvision's names."""
    model = read_config(config).model
    assert model.backbone_weights == f"timm/{name}.tv_in1k"
    with torch.device("meta"):
        backbone, reference = (
            MODELS.build(model.detector.backbone),
            torchvision.models.get_model(name),
        )
    shapes = [
        {(key, t.shape) for key, t in module.state_dict().items()}
        for module in (backbone, reference)
    ]
    assert shapes[0] < shapes[1]


def test_vgg_ends_at_conv5_3_and_trains_from_conv3_1():
    vgg = VGG16()
    (features,) = vgg(torch.randn(1, 3, 32, 48))
    assert features.shape == (1, 512, 2, 3) and features.min() == 0 < features.max()
    is_trainable = [
        conv.weight.requires_grad for conv in vgg.features if isinstance(conv, nn.Conv2d)
    ]
    assert is_trainable == [False] * 4 + [True] * 9


def test_load_backbone_requires_every_tensor(tmp_path):
    path, backbone = str(tmp_path / "w.safetensors"), nn.BatchNorm2d(3)
    names = "weight", "bias", "running_mean", "running_var"
    weights = {name: torch.rand(3).half() for name in (*names, "classifier")}
    save_file(weights, path)
    load_backbone(backbone, path)
    for name in names:
        assert_close(getattr(backbone, name), weights[name].float())
    with pytest.raises(InputError, match=r"w.safetensors: has no tensor weight of shape \(4,\)"):
        load_backbone(nn.BatchNorm2d(4), path)


@pytest.mark.parametrize("source", ["absent.safetensors", "damaged.safetensors", "timm/uncached"])
def test_unavailable_weights_raise_one_line_error(tmp_path, monkeypatch, source):
    def raise_connection_error(*args, **kwargs):
        raise ConnectionError("No network.\nSecond line.")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_connection_error)
    (tmp_path / "damaged.safetensors").write_text("<html>")
    with pytest.raises(InputError, match=f"^{source}: cannot load .*model.backbone_weights=.*$"):
        read_weights(source)
