# For dist_train.sh and dist_test.sh: `launch_ranks N ARGS...` runs `mmocc ARGS...` on N ranks.
# NNODES, NODE_RANK, MASTER_ADDR and PORT are as in MMDetection's scripts.

launch_ranks() {
    local python=python3 venv_python
    venv_python="$(dirname "${BASH_SOURCE[0]}")/../.venv/bin/python"
    if [[ -z "${VIRTUAL_ENV:-}${CONDA_PREFIX:-}" && -x "$venv_python" ]]; then
        python="$venv_python"
    fi
    exec "${PYTHON:-$python}" -m torch.distributed.run \
        --nproc-per-node "$1" --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}" \
        --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" \
        -m mmocc "${@:2}" --launcher pytorch
}
