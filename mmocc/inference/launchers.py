"""Read the process's rank from the environment of torchrun, srun or mpirun, without torch."""

import os
from typing import NamedTuple

from mmocc.utils.errors import InputError

# Each launcher's program, and its environment variables for RankInfo, as in MMEngine.
_LAUNCHERS = {
    "pytorch": ("torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK"),
    "slurm": ("srun", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
    "mpi": ("mpirun", *(f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK"))),
}


class RankInfo(NamedTuple):
    """The position of this process in a distributed run."""

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0  # the rank within this node


def get_rank_info(launcher: str) -> RankInfo:
    """Read the rank from the environment.

    Args:
        launcher: "none", "pytorch", "slurm" or "mpi".

    Returns:
        This process's rank; for "none", rank 0 of 1.
    """
    if launcher == "none":
        return RankInfo()
    if launcher not in _LAUNCHERS:
        raise InputError(f"`launcher` is one of none, {', '.join(_LAUNCHERS)}, not {launcher!r}.")
    program, *variables = _LAUNCHERS[launcher]
    rank, world_size, local_rank = (os.environ.get(name, "") for name in variables)
    if not (rank.isdecimal() and world_size.isdecimal() and int(rank) < int(world_size)):
        raise InputError(
            f"`launcher={launcher!r}` needs {program}, which sets {variables[0]} to an integer "
            f"from 0 to below {variables[1]}."
        )
    return RankInfo(int(rank), int(world_size), int(local_rank) if local_rank.isdecimal() else 0)


def is_launcher_missing(launcher: str) -> bool:
    """Return whether torchrun started several ranks although `launcher` is "none"."""
    is_distributed = "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE") != "1"
    return is_distributed and launcher == "none"
