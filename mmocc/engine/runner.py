"""MMEngine's Runner for a model that is already built and initialized."""

import atexit
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from multiprocessing import parent_process, set_start_method
from pathlib import Path
from threading import Thread
from typing import Any

import torch
from mmdet.registry import OPTIM_WRAPPERS
from mmengine import Config, dist
from mmengine.device import get_device
from mmengine.model import convert_sync_batchnorm, revert_sync_batchnorm
from mmengine.optim import OptimWrapper
from mmengine.runner import Runner
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from mmocc.engine.logger_hook import ProgressLoggerHook, create_unique_name
from mmocc.inference.launchers import get_rank_info, is_launcher_missing
from mmocc.utils.errors import SETTING_ERRORS, InputError, wrap_errors


def init_distributed(launcher: str, config: Config) -> None:
    """Join the process group, unless `launcher` is "none" or the group exists.

    Args:
        launcher: "none", "pytorch", "slurm" or "mpi".
        config: Its `env_cfg.dist_cfg` has the backend, and the timeout in seconds.
    """
    if is_launcher_missing(launcher):
        raise InputError("torchrun started several ranks. Pass `launcher='pytorch'`.")
    if launcher == "none" or dist.is_distributed():
        return
    rank_info = get_rank_info(launcher)
    dist_config = config.get("env_cfg", {}).get("dist_cfg", {})
    # torch.distributed raises RuntimeError for a timeout or a failed connection.
    with wrap_errors(
        f"`launcher={launcher!r}`", "cannot reach the other ranks", (*SETTING_ERRORS, RuntimeError)
    ):
        if get_device() != "cpu":
            dist.init_dist(launcher, **dist_config)
        else:  # MMEngine's launchers require a GPU.
            torch.distributed.init_process_group(
                "gloo",
                rank=rank_info.rank,
                world_size=rank_info.world_size,
                timeout=timedelta(seconds=dist_config.get("timeout", 1800)),
            )
    atexit.register(_destroy_process_group)


def _destroy_process_group() -> None:
    if dist.is_distributed():
        torch.distributed.destroy_process_group()


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """bfloat16 autocast, which needs no loss scaling. MMEngine's AmpOptimWrapper needs a GPU."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield


def get_default_hooks(config: Config) -> dict[str, Any]:
    """Return the config's default hooks by name. StageLoop replaces the checkpoint hook."""
    hooks = {"logger": {"type": "LoggerHook"}, **config.get("default_hooks", {})}
    if hooks["logger"] and hooks["logger"].get("type") == "LoggerHook":
        hooks["logger"] = {**hooks["logger"], "type": ProgressLoggerHook}
    return {**hooks, "checkpoint": None}


def _initialize_worker(worker_init_fn: Callable[[int], None] | None, worker_id: int) -> None:
    """Make a data loader worker exit with its parent process, even after SIGKILL.

    Otherwise it blocks forever on its output queue. It also keeps the parent's sockets open,
    which blocks the other ranks.
    """

    def exit_with_parent(parent: Any) -> None:
        parent.join()
        os._exit(1)

    Thread(target=exit_with_parent, args=[parent_process()], daemon=True).start()
    if worker_init_fn is not None:
        worker_init_fn(worker_id)


class VideoRunner(Runner):
    """A Runner that prints only progress, and saves the config in its log directory.

    Args:
        model: An initialized model.
        config: The config of one stage or of a test run.
        work_dir: The directory for logs.
        launcher: As in `init_distributed`.
        loop_options: Runner's arguments for the train loop or the test loop.
    """

    def __init__(
        self, model: nn.Module, config: Config, work_dir: Path, launcher: str, **loop_options: Any
    ) -> None:
        name = create_unique_name(work_dir.name)
        runner_options = {
            key: config[key]
            for key in ("custom_hooks", "env_cfg", "log_level", "log_processor", "randomness")
            if key in config
        }
        if config.get("visualizer"):
            runner_options["visualizer"] = {**config.visualizer, "name": name}
        super().__init__(
            model,
            str(work_dir),
            cfg=Config(config.to_dict(), format_python_code=False),
            launcher=launcher,
            default_scope="mmdet",
            default_hooks=get_default_hooks(config),
            experiment_name=name,
            **runner_options,
            **loop_options,
        )
        self.logger.setLevel(logging.NOTSET)

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        """Apply MMEngine's process settings without the warnings that announce its defaults.

        Its default start method, fork, stays: under forkserver, every loader worker would import
        torch again and re-run a calling script that has no `__main__` guard.
        """
        set_start_method(None, force=True)
        if self.distributed:
            for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
                os.environ.setdefault(variable, "1")
        super().setup_env(env_cfg)

    @staticmethod
    def build_dataloader(
        loader_config: dict[str, Any], seed: int | None = None, **_: object
    ) -> DataLoader[Any]:
        """As Runner's, but ignore `diff_rank_seed`, which would leave the sampler unseeded."""
        loader = Runner.build_dataloader(loader_config, seed)
        loader.worker_init_fn = partial(_initialize_worker, loader.worker_init_fn)
        return loader

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        self.logger.setLevel(logging.WARNING)

    def dump_config(self) -> None:
        """Do nothing: MMEngine's copy in the work directory could overwrite the user's config."""

    def _init_model_weights(self) -> None:
        """Do nothing: the model is initialized, or trained by the previous stage."""

    def wrap_model(self, model_wrapper_cfg: object, model: nn.Module) -> nn.Module:
        """Return `model` on the device, in DistributedDataParallel if several ranks train it."""
        model = model.to(get_device())
        if not (self.distributed and self._train_loop):
            return revert_sync_batchnorm(model)
        if self.cfg.get("sync_bn"):
            model = convert_sync_batchnorm(model, self.cfg.sync_bn)
        # Some parameters get no gradient on a rank whose clips contain no object.
        return DistributedDataParallel(
            model, forward_sync_buffers=False, find_unused_parameters=True
        )
