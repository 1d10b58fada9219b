#!/usr/bin/env bash
# On a machine with a GPU and nvcc: builds, tests and benchmarks the kernels, then runs the demo in bfloat16.
#
#   benchmarks/kernels/gpu.sh [OUT]
#
# It uses no network, so $PYTHON (.venv's if there is one) must already have this package's dependencies, its
# dev extra, scikit-build-core, pybind11, cmake and ninja. The package is installed there, in editable mode.
set -euo pipefail
out=$(realpath -m "${1:-$(dirname "$0")/../../build/gpu}")
cd "$(dirname "$0")/../.."
python=${PYTHON:-$([[ -x .venv/bin/python ]] && echo .venv/bin/python || echo python3)}
mkdir -p "$out"
export HF_HUB_OFFLINE=1

"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch finds no GPU")'
"$python" -m pip install --quiet --no-index --no-build-isolation --no-deps --editable . -Cbuild-dir=build/gpu-objects

# One failing stage does not cost the others their turn on a borrowed machine.
status=0
stage() {
  echo "== $1, after $SECONDS s"
  "${@:2}" 2>&1 | tee "$out/$1.log" || status=1
}
stage tests "$python" -m pytest -q tests/kernels -k "cuda and not sanitizers"
stage benchmarks "$python" -m benchmarks.kernels --out "$out" --device cuda --seconds 0.1
stage demo "$python" -m dhd demo --device cuda --precision bf16 --out "$out/demo"
echo "== status $status, after $SECONDS s; results are in $out"
exit $status
