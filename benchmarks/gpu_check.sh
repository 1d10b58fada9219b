#!/usr/bin/env bash
# `make gpu-check`: builds, tests and times everything on a card, and writes the tables and logs in OUT.
#
#   benchmarks/gpu_check.sh [OUT]
#
# $PYTHON (.venv's if there is one) must have this package's dependencies and its dev extra. The package is installed
# there again, in editable mode. With scikit-build-core, pybind11, cmake and ninja at hand it needs no network.
# DEVICE=cpu rehearses it without a card.
set -euo pipefail
out=$(realpath -m "${1:-$(dirname "$0")/../build/gpu}")
cd "$(dirname "$0")/.."
python=${PYTHON:-$([[ -x .venv/bin/python ]] && echo .venv/bin/python || echo python3)}
device=${DEVICE:-cuda}
mkdir -p "$out"
: >"$out/summary.txt"
export HF_HUB_OFFLINE=1 DHD_CACHE=$out/cache

# Each stage has a limit in seconds, and one that fails does not cost the others their turn on a borrowed machine.
stage() {
  local began=$SECONDS outcome=passed
  timeout --kill-after 2 "$2" "${@:3}" >"$out/$1.log" 2>&1 || outcome="FAILED with status $?, see $1.log"
  echo "$1: $outcome ($((SECONDS - began)) s)" | tee -a "$out/summary.txt"
}

if [[ $device == cuda ]]; then
  # Building for this card alone takes a third of the time.
  CUDAARCHS=$("$python" -c 'import sys, torch
if not torch.cuda.is_available(): sys.exit("torch finds no GPU. DEVICE=cpu rehearses the check without one.")
print("%d%d" % torch.cuda.get_device_capability())')
  export CUDAARCHS
fi
offline=$("$python" -c 'import pybind11, scikit_build_core; print("--no-build-isolation")' 2>/dev/null || true)
stage build 110 "$python" -m pip install $offline --no-deps --editable .

# The tests share the card. The timings have it to themselves.
stage kernel-tests 130 "$python" -m pytest -q tests/kernels -k "$device and not sanitizers and not toolkit" &
stage verb-tests 130 "$python" -m pytest -q tests/training/test_on_a_device.py -k "${device/cpu/pretend}" &
stage demo 130 "$python" -m dhd demo --device "$device" --precision bf16 --out "$out/demo" &
wait
# Compiling each op at each size would take longer than all the rest.
stage kernel-times 170 "$python" -m benchmarks.kernels --out "$out" --device "$device" --seconds 0.1 \
  -k "not compiled or (test_mdd_loss.py and not prior and not textbook)"
stage step-times 50 "$python" -m benchmarks.step --device "$device" --rounds 50 --out "$out/step.md"

echo "Done in $SECONDS s. The tables and logs are in $out."
! grep -q FAILED "$out/summary.txt"
