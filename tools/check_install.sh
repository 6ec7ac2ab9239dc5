#!/usr/bin/env bash
# Install the last commit from a wheel, a source archive and a git URL into one clean environment
# outside the checkout, and train, detect and evaluate there. It needs 7 GB under TMPDIR.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
temporary_directory="$(mktemp -d)"
trap 'rm -rf "$temporary_directory"' EXIT
cd "$temporary_directory"
unset PYTHONPATH
# Resolved in the checkout, where pyenv reads .python-version.
python="$(cd "$checkout" && "${PYTHON:-python$(cat .python-version)}" -c 'import sys; print(sys.executable)')"
"$python" -m venv venv
PATH="$temporary_directory/venv/bin:$PATH"

git clone --quiet "$checkout" source
pip install --quiet build
python -m build --sdist --wheel --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }
rm -rf source

cat >custom.py <<'CONFIG'
_base_ = "mmocc::stmm/frame_tiny.py"
model = dict(temporal=dict(type="MatchTransNeck", channels=32))
CONFIG

run_workflow() {
    rm -rf data runs detections.jsonl metrics.json
    mmocc synth videos --out data --count 5
    mmocc train "$1" --data data --work-dir runs --steps 2 --cfg-options validate=False
    mmocc detect runs/model.pth data/val.json --out detections.jsonl
    mmocc evaluate data/val.json detections.jsonl --out metrics.json
}

# `assert_requires_extra EXTRA ARGS...`: the command fails, and names the extra.
assert_requires_extra() {
    if mmocc "${@:2}" 2>error.txt || ! grep -F "[$1]" error.txt; then
        cat error.txt
        echo "mmocc $2 did not name the missing extra $1." >&2
        exit 1
    fi
}

wheel="$(echo dist/*.whl)"
for install_source in "$wheel" dist/*.tar.gz "git+file://$checkout"; do
    echo "== $install_source"
    pip uninstall --quiet --yes mmocc
    pip install --quiet --no-compile "$install_source"
    run_workflow permanence_tiny
done
echo "== a config that inherits a shipped config"
run_workflow custom.py

echo "== extras"
assert_requires_extra export export runs/model.pth --out model.onnx
assert_requires_extra partial partial train data --negatives data --out partial.npz
pip install --quiet --no-compile "mmocc[export,partial]"
pip check
mmocc export runs/model.pth --out model.onnx
mmocc detect model.onnx data/val.json --out exported.jsonl
python -c "import clarabel, skimage"

echo "== an export with OpenVINO only"
pip uninstall --quiet --yes onnxruntime
mmocc detect model.onnx data/val.json --out openvino.jsonl
echo "Every install works."
