import json
import os
import subprocess
import sys
import warnings

import pytest
import torch

import dhd_kernels
from dhd_kernels import _backend, _dispatch
from tests.kernels.cases import OPS, check, differentiate, every_op, random_logits


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True)


@pytest.mark.slow
def test_the_environment_forces_an_instruction_set_and_the_import_is_light():
    code = (
        "import sys, dhd_kernels;"
        "print(dhd_kernels.backends()['cpu']['instruction_set'], 'torch._dynamo' in sys.modules)"
    )
    assert python(code, DHD_CPU_ISA="baseline").stdout.split() == ["baseline", "False"]


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("DHD_CPU_ISA", "mmx")
    with pytest.raises(ImportError, match=r"DHD_CPU_ISA: this processor runs .*baseline, not 'mmx'"):
        _backend._load_cpu()


def test_a_missing_extension_says_how_to_build_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "dhd_kernels._cpu", None)
    with pytest.raises(ImportError, match="pip install"):
        _backend._load_cpu()


def test_without_a_back_end_the_reference_runs_and_warns_once(monkeypatch):
    monkeypatch.setitem(_backend.launchers, torch.device("cpu"), None)
    monkeypatch.setattr(_dispatch, "_warned_about", set())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for op in OPS.values():
            check(op, *random_logits(6, 5))
    assert ["no compiled back end for cpu" in str(warning.message) for warning in caught] == [True]


def test_the_description_is_json_and_the_check_passes(device):
    description = json.loads(json.dumps(dhd_kernels.backends()))
    assert description["cpu"]["instruction_set"] in description["cpu"]["available_instruction_sets"]
    assert bool(description["cuda"]["architectures"]) == description["cuda"]["built"]
    result = dhd_kernels.check_backends()[device.type]
    assert result["passed"]
    assert 0 < result["max_difference"] < 1e-5


@pytest.mark.parametrize("error", [0.01, torch.nan])
def test_the_check_fails_a_wrong_kernel(monkeypatch, error):
    def launch_with_another_gamma(*call):
        _backend.cpu.loss(*call[:10], call[10] + error, *call[11:])

    monkeypatch.setitem(_backend.launchers, torch.device("cpu"), (launch_with_another_gamma, lambda: 1))
    report = dhd_kernels.check_backends()
    assert not report["cpu"]["passed"]
    json.dumps(report, allow_nan=False)


@every_op
@pytest.mark.parametrize("shape", [(301, 345), (20_000, 3)])
def test_results_do_not_depend_on_the_thread_count(monkeypatch, op, shape):
    logits = random_logits(*shape)
    results = []
    for threads in (1, 2, 5):
        launcher = (_backend.cpu.loss, lambda threads=threads: threads)
        monkeypatch.setitem(_backend.launchers, torch.device("cpu"), launcher)
        results.append(differentiate(lambda *logits: op(dhd_kernels, *logits), *logits))
    torch.testing.assert_close(results[1:], [results[0]] * 2, rtol=0, atol=0)
