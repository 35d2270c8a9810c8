"""The Python packages, used from outside the checkout. `make test-install` runs the slow ones."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import ROOT, output, tenon

VERSION = tenon("--version").split()[1]
# What the manylinux policies let a wheel expect of the system.
BASE_LIBRARIES = r"ld-linux.*|lib(c|m|dl|rt|pthread|resolv|z|expat|gcc_s|stdc\+\+)\.so\.\d+"


def test_configuring_names_every_missing_package(tmp_path):
    """Nothing can be found, so the message must list all that the Makefile installs, but for the build tools."""
    environment = os.environ | {"CC": "/absent/cc", "PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", "-DPROTOC_C=", "-DPKG_CONFIG_EXECUTABLE=/absent"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    listed = output("make", "-s", "--no-print-directory", "--eval=list: ; @echo $(BUILD_PACKAGES)", "list", cwd=ROOT)
    assert done.returncode != 0 and done.stderr.count("CMake Error") == 1
    assert set(re.search("apt-get install (.*)", done.stderr)[1].split()) == set(listed.split()) - {
        "cmake",
        "ninja-build",
    }


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A fresh one, with a wheel that was built from the sdist; without optimisation, to save time."""
    work = tmp_path_factory.mktemp("wheel")
    output(sys.executable, "-c", f"import scikit_build_core.build as b; b.build_sdist({str(work)!r})", cwd=ROOT)
    output("tar", "-xf", f"tenon-{VERSION}.tar.gz", cwd=work)
    source = work / f"tenon-{VERSION}"
    output(sys.executable, source / "scripts/build_wheel.py", work, "--config-settings", "cmake.build-type=None")
    shutil.rmtree(source)
    (wheel,) = work.glob(f"tenon-{VERSION}-py3-none-manylinux*.whl")
    output(sys.executable, "-m", "venv", work / "a venv")
    output(work / "a venv/bin/python", "-m", "pip", "install", wheel, f"numpy=={np.__version__}")
    return work / "a venv"


@pytest.mark.slow
def test_the_command_and_the_module_work(environment, tmp_path):
    example = shutil.copytree(ROOT / "examples/fashion", tmp_path / "example")
    flags = ["--preprocess", "yolo", "--calibration", "calibration"]
    output(environment / "bin/tenon", "compile", "model.h5", "-o", "int8.tenon", *flags, cwd=example)
    text = """if True:
        import importlib.metadata as metadata, pathlib, tenon
        model = tenon.compile("model.h5", preprocess="yolo", calibration="calibration")
        assert bytes(model) == bytes(tenon.load("int8.tenon"))
        assert pathlib.Path(tenon.__file__).with_name("py.typed").exists()
        print(model.run("boot.png")[0].argmax(), tenon.__version__, *metadata.requires("tenon"))
    """
    best, version, requirement = output(environment / "bin/python", "-I", "-c", text, cwd=example).split()
    assert (best, version) == ("9", VERSION) and requirement.startswith("numpy")


@pytest.mark.slow
def test_the_wheel_carries_its_libraries_and_their_notices(environment):
    (packages,) = environment.glob("lib/*/site-packages")
    notices = packages / f"tenon-{VERSION}.dist-info/licenses/libraries"
    for program in ("libtenon.so", "bin/tenon", "tenon-helpers/read-hdf5"):
        found = re.findall(r"(\S+) => (.*?)(?: \(0x.*)?$", output("ldd", packages / "tenon" / program), re.M)
        carried = [(name, path) for name, path in found if not re.fullmatch(BASE_LIBRARIES, name)]
        assert carried
        for name, path in carried:
            assert Path(path).resolve().parent == packages.resolve() / "tenon.libs", name
            notice = re.search(rf"^{re.escape(name)}: .*; see (.*)", (notices / "README").read_text(), re.M)[1]
            assert (notices / notice).stat().st_size > 0
