"""What MMDetection 3.3 needs to run on today's Python and torch, and to find mmocc's components.

Each patch is applied when its library is imported, so this module loads no torch. With mmcv-lite,
import mmocc before `mmdet.models`.
"""

import sys
import warnings
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace

from mmocc.compat.mmcv_ops import MissingExtension, patch_ops
from mmocc.utils.import_hooks import run_after_import

# Warnings that the OpenMMLab libraries cause in their own code: message, category, module.
_DEPENDENCY_WARNINGS: list[tuple[str, type[Warning], str]] = [
    # Two docstrings, wherever no .pyc is cached. The module is a path up to Python 3.14.
    (".*invalid escape sequence", SyntaxWarning, r"(.*[/\\])?mmdet[./\\]"),
    # The point generator of FCOS and its relatives omits `indexing`.
    (r"torch\.meshgrid: in an upcoming", UserWarning, r"torch\.functional"),
    ("'maxsplit' is passed as positional", DeprecationWarning, r"mmengine\."),
    ("``MultiScaleDeformableAttention`` has been moved", ImportWarning, r"mmcv\."),
    # MMDetection's DETR head and config.
    ('"(dropout|add_residual)" is deprecated in `FFN', DeprecationWarning, r"mmengine\."),
    ("The arguments `dropout` in MultiheadAttention", DeprecationWarning, r"mmcv\."),
]


def _get_package_directory(package: str) -> Path:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No package named {package!r}", name=package)
    return Path(spec.origin).parent


def get_configs_directory(package: str = "mmocc") -> Path:
    """Return the directory of the configs that an OpenMMLab-style `package` ships."""
    return (_get_package_directory(package) / ".mim" / "configs").resolve()


def _resolve_bases(config: ModuleType) -> None:
    """Resolve `mmocc::` bases, and other packages' without the removed pkg_resources."""
    get_base_path = config.Config._get_cfg_path

    def locate_base(base: str, filename: str) -> tuple[str, str | None]:
        package, _, relative_path = base.partition("::")
        if relative_path and package in ("mmdet", "mmocc"):
            return str(get_configs_directory(package) / relative_path), "mmdet"
        return get_base_path(base, filename)

    config.Config._get_cfg_path = staticmethod(locate_base)
    vars(config)["is_installed"] = lambda package: find_spec(package) is not None
    vars(config)["get_installed_path"] = lambda package: str(_get_package_directory(package))


def _replace_find_loader(module: ModuleType) -> None:
    """Replace `pkgutil.find_loader`, which Python 3.14 removed, in this module only.

    MMEngine and MMCV only compare its result with None, so `find_spec` is equivalent.
    """
    vars(module)["pkgutil"] = SimpleNamespace(find_loader=find_spec)


def _register_components(registry: ModuleType) -> None:
    """Make MMDetection's registries import our modules at their first lookup."""
    for component_registry, module in [
        (registry.MODELS, "mmocc.models"),
        (registry.TASK_UTILS, "mmocc.models"),
        (registry.DATASETS, "mmocc.datasets"),
        (registry.DATA_SAMPLERS, "mmocc.datasets"),
        (registry.TRANSFORMS, "mmocc.datasets"),
        (registry.METRICS, "mmocc.engine.occlusion_metric"),
        (registry.PARAM_SCHEDULERS, "mmocc.engine.schedulers"),
        (registry.OPTIMIZERS, "mmocc.engine.muon"),
    ]:
        component_registry._locations = [*component_registry._locations, module]
        component_registry._imported = False


for _message, _category, _module in _DEPENDENCY_WARNINGS:
    warnings.filterwarnings("ignore", _message, _category, _module)
# Appended last, so that it is used only if the compiled extension is absent.
sys.meta_path.append(MissingExtension())
run_after_import("mmcv.ops", patch_ops)
run_after_import("mmengine.config.config", _resolve_bases)
run_after_import("mmengine.utils.dl_utils.misc", _replace_find_loader)
run_after_import("mmcv.utils.ext_loader", _replace_find_loader)
run_after_import("mmdet.registry", _register_components)
