"""Each way to install or embed Tenon, used from outside the checkout. `make test-install` runs these."""

import json
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from command import ROOT, TENON, output, run, tenon

pytestmark = pytest.mark.slow

BUILD = TENON.parent
EXAMPLE = ROOT / "examples/fashion"
BOOT = np.fromfile(ROOT / "examples/cortex-m/boot.gray", np.uint8).reshape(1, 28, 28, 1) / np.float32(255)
VERSION = tenon("--version").split()[1]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged for one prefix, and then moved to another."""
    work = tmp_path_factory.mktemp("installed")
    output("make", "install", f"BUILD={BUILD}", "PREFIX=/opt/tenon", f"DESTDIR={work / 'stage'}", cwd=ROOT)
    assert [path.name for path in (work / "stage").glob("*/*")] == ["tenon"]
    return (work / "stage/opt/tenon").rename(work / "moved here")


@pytest.fixture(scope="module")
def check_runner(tmp_path_factory):
    """Checks that a build of examples/c/run_once.c gives the command's very bits."""
    work = tmp_path_factory.mktemp("bundle")
    tenon("compile", EXAMPLE / "model.h5", "-o", work / "model.tenon")
    (scores,) = run(work / "model.tenon", [BOOT], work)
    assert scores.argmax() == 9

    def check(program, bundle=work / "model.tenon", env=None):
        assert subprocess.check_output([program, bundle], input=BOOT.tobytes(), env=env) == scores.tobytes()

    return check


@pytest.fixture
def consumer(tmp_path):
    source = shutil.copytree(ROOT / "tests/consumer", tmp_path / "consumer")
    shutil.copy(ROOT / "examples/c/run_once.c", source / "run_once.cpp")
    return source


def check_command(prefix, work):
    example = prefix / "share/doc/tenon/examples/fashion"
    command, bundle = prefix / "bin/tenon", work / "int8.tenon"
    calibration = ["--preprocess", "yolo", "--calibration", example / "calibration"]
    output(command, "compile", example / "model.h5", "-o", bundle, *calibration, cwd=work)
    printed = output(command, "run", bundle, example / "boot.png", "--labels", example / "labels.txt", cwd=work)
    assert re.search(r"9\d\.\d+%.*Ankle boot", printed)
    np.save(work / "boot.npy", BOOT)
    output(prefix / "bin/tenon-run", "run", bundle, "boot.npy", "--output-dir", "out", cwd=work)
    assert np.load(work / "out/output_0.npy").argmax() == 9


def test_installed_commands(prefix, tmp_path):
    check_command(prefix, tmp_path)


def test_readme(prefix, tmp_path):
    """Its session prints what it shows, but for small differences in float calibration between CPUs; its C works."""
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").mkdir()
    (tmp_path / "build/tenon").symlink_to(prefix / "bin/tenon")
    lines = blocks["console"].splitlines()
    commands = [line[2:] for line in lines if line.startswith("$ ")]
    printed = output("sh", "-ec", "\n".join(["exec 2>&1", *commands]), cwd=tmp_path)  # a terminal shows both streams
    number = re.compile(r"\d+\.\d+(?:e-\d+)?")
    by_wording = {number.sub("", line): line for line in printed.splitlines()}
    for shown in (line for line in lines if not line.startswith(("$ ", "..."))):
        got, want = ([float(n) for n in number.findall(line)] for line in [by_wording[number.sub("", shown)], shown])
        assert got == pytest.approx(want, abs=0.5)

    program = f"#include <stdio.h>\n#include <tenon/runtime.h>\nint main(void) {{\n{blocks['c']}"
    program += 'float sum = 0;\nfor (int i = 0; i < 10; i++) sum += scores[i];\nprintf("%.3f", sum);\n}'
    (library,) = prefix.glob("lib*/libtenon-runtime.so")
    flags = ["-Wall", "-Werror", f"-I{prefix}/include", library, f"-Wl,-rpath,{library.parent}"]
    (tmp_path / "main.c").write_text(program)
    output("cc", "main.c", *flags, cwd=tmp_path)
    assert output("./a.out", cwd=tmp_path) == "1.000"


def test_no_build_file_names_the_checkout_or_the_prefix(prefix):
    files = [*prefix.glob("lib*/cmake/tenon/*"), *prefix.glob("lib*/pkgconfig/*")]
    assert files and [path for path in files if re.search(f"{re.escape(str(ROOT))}|/opt/", path.read_text())] == []


def test_no_library_is_sought_in_the_working_directory(prefix):
    for path in [TENON, BUILD / "libtenon.so", *prefix.glob("bin/*"), *prefix.glob("lib*/*.so")]:
        for folders in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", output("readelf", "--dynamic", path)):
            assert all(folder.startswith(("/", "$ORIGIN")) for folder in folders.split(":")), path


def test_every_global_name_has_a_prefix(prefix):
    archives, shared = (list(prefix.glob(f"lib*/*.{suffix}")) for suffix in ["a", "so"])
    assert (len(archives), len(shared)) == (1, 2)
    for paths, flag, starts in [(archives, "--extern-only", ("tenon_", "tn_")), (shared, "--dynamic", "tenon_")]:
        names = re.findall(r"^\w+ \w (.+)", output("nm", flag, "--defined-only", *paths), re.MULTILINE)
        assert "tenon_run" in names and [name for name in names if not name.startswith(starts)] == []


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11"), ("c++", "c++20")])
def test_each_header_compiles_alone(prefix, language, standard):
    flags = [f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{prefix}/include"]
    for header in (ROOT / "include/tenon").iterdir():
        output("gcc", "-x", language, *flags, "-", input=f"#include <tenon/{header.name}>\n")


def test_find_package(prefix, consumer, check_runner, tmp_path):
    build, model = tmp_path / "build", EXAMPLE / "model.h5"
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DMODEL={model}", f"-DWANTED_VERSION={VERSION}"]
    output("cmake", "-S", consumer, "-B", build, "-GNinja", *settings, "-DWANTED_COMPONENTS=runtime;compiler")
    output("cmake", "--build", build)
    output(build / "with_compiler", model, build / "by_library.tenon")
    check_runner(build / "with_runtime", build / "by_library.tenon")
    check_runner(build / "with_runtime_static", build / "by_command.tenon")
    check_runner(build / "with_tenon")
    assert "hdf5" not in output("ldd", build / "with_runtime")

    for setting, message in [("WANTED_COMPONENTS=gpu", "no component 'gpu'"), ("WANTED_VERSION=999", '"999"')]:
        done = subprocess.run(["cmake", f"-D{setting}", build], capture_output=True, text=True)
        assert done.returncode != 0 and message in done.stderr


@pytest.mark.parametrize(("package", "static"), [("tenon", False), ("tenon-runtime", False), ("tenon-runtime", True)])
def test_pkg_config(prefix, check_runner, tmp_path, package, static):
    (folder,) = prefix.glob("lib*/pkgconfig")
    env = {"PKG_CONFIG_LIBDIR": str(folder)}
    assert output("pkg-config", "--modversion", package, env=env).strip() == VERSION
    flags = shlex.split(output("pkg-config", "--cflags", "--libs", *["--static"] * static, package, env=env))
    output("cc", ROOT / "examples/c/run_once.c", *flags, *["-static"] * static, "-o", tmp_path / "program")
    check_runner(tmp_path / "program", env={} if static else {"LD_LIBRARY_PATH": folder.parent})


def test_fetch_content(consumer, check_runner, tmp_path):
    build = tmp_path / "build"
    settings = [f"-DTENON_SOURCE={ROOT}", "-DCMAKE_C_FLAGS=-ffast-math", "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON"]
    output("cmake", "-S", consumer, "-B", build, "-GNinja", *settings)
    output("cmake", "--build", build)
    for library in ["runtime", "runtime_static", "tenon"]:
        check_runner(build / f"with_{library}")

    assert "\nCMAKE_BUILD_TYPE:STRING=\n" in (build / "CMakeCache.txt").read_text()
    assert not (build / "compile_commands.json").exists()
    assert [path.name for path in build.glob("_deps/tenon-build/**/*tenon*") if path.is_file()] == [
        "libtenon-runtime.a"
    ]
    compilations = json.loads(output("ninja", "-C", build, "-t", "compdb"))
    own, ours = ([c["command"] for c in compilations if c["file"].endswith(suffix)] for suffix in [".cpp", ".c"])
    assert own and not any(re.search(r" -(O|f|W|D|std)", command) for command in own)
    assert ours and all(" -O2 " in command for command in ours)
    output("cmake", "--install", build, "--prefix", tmp_path / "parent")
    assert [path.name for path in (tmp_path / "parent").rglob("*")] == ["bin", "with_runtime"]


def test_fetch_content_with_the_compiler(consumer, check_runner, tmp_path):
    build, model = tmp_path / "build", EXAMPLE / "model.h5"
    settings = [f"-DTENON_SOURCE={ROOT}", "-DTENON_RUNTIME_ONLY=OFF", f"-DMODEL={model}", "-DCMAKE_C_FLAGS=-O0"]
    output("cmake", "-S", consumer, "-B", build, "-GNinja", *settings)
    output("cmake", "--build", build)
    output(build / "with_compiler", model, build / "by_library.tenon")
    check_runner(build / "with_tenon", build / "by_library.tenon")
    check_runner(build / "with_runtime", build / "by_command.tenon")
    assert "hdf5" not in output("ldd", build / "with_compiler")  # so it never forks to read the file


def test_deb(tmp_path):
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (deb,) = tmp_path.glob(f"tenon_{VERSION}_*.deb")
    output("dpkg-deb", "--extract", deb, tmp_path / "root")
    usr = tmp_path / "root/usr"
    check_command(usr, tmp_path)
    assert (usr / "share/zsh/vendor-completions/_tenon").exists() and (usr / "share/doc/tenon/copyright").exists()
    for page in ["tenon", "tenon-run"]:
        assert "--calibration PATH" in output("man", "--manpath", usr / "share/man", page)

    depends = {entry.split()[0] for entry in output("dpkg-deb", "--field", deb, "Depends").split(",")}
    provided = {os.path.basename(path) for path in output("dpkg", "--listfiles", *depends).splitlines()}
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "--dynamic", *usr.glob("bin/*"))))
    assert needed and needed <= provided
    assert [name for name in depends if name.endswith("-dev")] == []


def test_installed_man_page_and_completions_are_the_commands_own(prefix):
    for path, words in {
        "man/man1/tenon.1": ["manual"],
        "bash-completion/completions/tenon": ["completion", "bash"],
        "zsh/site-functions/_tenon": ["completion", "zsh"],
        "fish/vendor_completions.d/tenon.fish": ["completion", "fish"],
    }.items():
        assert (prefix / "share" / path).read_text() == tenon(*words)
