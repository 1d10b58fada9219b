"""How the build finds nvcc, tried on stand-ins that only print a version."""

import shutil
import subprocess

import pytest

from tests.kernels.host.library import ROOT

CMAKE = shutil.which("cmake")
pytestmark = pytest.mark.skipif(CMAKE is None, reason="no cmake on PATH")


def install_nvcc(toolkit, release="12.4"):
    nvcc = toolkit / "bin" / "nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {release}'\n")
    nvcc.chmod(0o755)
    return nvcc


def configure(root, **environment):
    """What the build decides on a machine whose files are those under `root`, and where any compiler works."""
    (root / "CheckLanguage.cmake").write_text(
        "macro(check_language)\nset(CMAKE_CUDA_COMPILER $ENV{CUDACXX})\nendmacro()"
    )
    (root / "configure.cmake").write_text(
        f"""cmake_minimum_required(VERSION 3.24)
        set(CMAKE_MODULE_PATH "{root}")
        set(CMAKE_FIND_ROOT_PATH "{root}")
        set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)
        set(DHD_CUDA ON)
        include("{ROOT}/csrc/cuda/toolkit.cmake")
        message(STATUS "${{DHD_CUDA}}|${{CMAKE_CUDA_COMPILER}}|${{CMAKE_CUDA_ARCHITECTURES}}")"""
    )
    run = subprocess.run([CMAKE, "-P", root / "configure.cmake"], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.splitlines()[-1].removeprefix("-- ").split("|")


def test_the_usual_folder_is_found_and_the_t4_is_built_for(tmp_path):
    nvcc = install_nvcc(tmp_path / "usr/local/cuda")
    built, compiler, architectures = configure(tmp_path)
    assert (built, compiler) == ("ON", str(nvcc))
    assert {"75-real", "80-real", "90-real", "90-virtual"} <= set(architectures.split(";"))


def test_cuda_home_comes_before_the_path_and_cudacxx_before_both(tmp_path):
    usual, on_path, home = (install_nvcc(tmp_path / name) for name in ("usr/local/cuda", "tools", "home"))
    assert configure(tmp_path, PATH="/tools/bin")[1] == str(on_path)
    assert configure(tmp_path, PATH="/tools/bin", CUDA_HOME="/home")[1] == str(home)
    assert configure(tmp_path, CUDA_HOME="/home", CUDACXX=str(usual))[1] == str(usual)


def test_without_a_recent_nvcc_cuda_is_left_out(tmp_path):
    assert configure(tmp_path)[0] == "OFF"
    install_nvcc(tmp_path / "usr/local/cuda", "11.7")
    assert configure(tmp_path)[0] == "OFF"
