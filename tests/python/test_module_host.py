"""The Python module agrees with the C headers, and is sound inside a busy process."""

import ctypes
import random
import re
import shutil
import subprocess

import pytest
from command import ROOT
from module import EXAMPLE, script, tenon

HEADERS = "".join(path.read_text() for path in (ROOT / "include/tenon").glob("*.h"))
LIBRARY = tenon._library


def test_declarations_match_the_headers():
    structs = {
        "tenon_error": LIBRARY.ErrorInfo,
        "tenon_option_info": LIBRARY.OptionInfo,
        "tenon_model_info": LIBRARY.ModelInfo,
        "tenon_port": LIBRARY.PortInfo,
        "tenon_instance_options": LIBRARY.InstanceOptions,
        "tenon_image": LIBRARY.Image,
        "tenon_planes": LIBRARY.Planes,
        "tenon_preprocess": LIBRARY.Preprocess,
        "tenon_placement": LIBRARY.PlacementInfo,
        "tenon_array": LIBRARY.Array,
        "tenon_source": LIBRARY.Source,
    }
    claims = [f"TENON_OPTIONS_{group.name} == {group.value}" for group in LIBRARY.Group]
    claims += [f"TENON_RESULT_{kind.name} == {kind.value}" for kind in LIBRARY.ResultKind]
    claims.append(f"TENON_CANCELLED == {LIBRARY.CANCELLED}")
    claims.append(f"TENON_COLOR_GREY == {LIBRARY.COLOR_GREY}")
    claims += [f"TENON_PIXELS_{name.upper()} == {n}" for n, name in enumerate([*tenon._frame.FORMATS, "planes"])]
    for name, struct in structs.items():
        for field, kind in struct._fields_:
            claims.append(f"offsetof({name}, {field}) == {getattr(struct, field).offset}")
            claims.append(f"sizeof((({name} *)0)->{field}) == {ctypes.sizeof(kind)}")
    source = '#include "tenon/compiler.h"\n#include "tenon/data.h"\n'
    source += "".join(f'_Static_assert({claim}, "");\n' for claim in claims)
    subprocess.run(["cc", "-fsyntax-only", "-I", ROOT / "include", "-xc", "-"], input=source, text=True, check=True)

    letters = {"const char *": "s", "tenon_error *": "e", "size_t ": "z", "uint32_t ": "u", "tenon_dtype ": "i"}
    letters |= {"tenon_result_kind ": "i", "uint64_t ": "q"}
    for name, (_, arguments) in LIBRARY.SIGNATURES.items():
        parameters = re.search(rf"TENON_API [^(;]*\b{name}\(([^)]*)\)", HEADERS)[1]
        types = [re.sub(r"\w+$", "", text.strip()) for text in parameters.split(",") if text != "void"]
        assert arguments == "".join(letters.get(text, "p" if "*" in text else "?") for text in types), name


HOSTS = {
    "multiplies matrices": "a = np.ones((200, 200)); busy = lambda: a @ a",
    "uses h5py": "import h5py; busy = lambda: h5py.File(sys.argv[1]).close()",
    "compiles too": "busy = lambda: tenon.compile(sys.argv[1])",
    "ignores SIGCHLD": "signal.signal(signal.SIGCHLD, signal.SIG_IGN); busy = stop.wait",
    "has closed its streams": "os.close(0); os.close(1); busy = stop.wait",
}


@pytest.mark.parametrize("host", HOSTS)
def test_hdf5_is_read_in_a_process_that(host):
    text = f"""if True:
        import os, signal, sys, threading, numpy as np, tenon
        from concurrent.futures import ThreadPoolExecutor
        want, stop = bytes(tenon.compile(sys.argv[1])), threading.Event()
        {HOSTS[host]}
        def work():
            while not stop.is_set():
                busy()
        other = ThreadPoolExecutor().submit(work)
        try:
            assert all(bytes(tenon.compile(sys.argv[1])) == want for _ in range(5))
        finally:
            stop.set()
        other.result()
    """
    script(text, EXAMPLE / "model.h5")


@pytest.mark.parametrize("kind", ["model.h5", "boot.png", "gztar", "zip"])
def test_a_damaged_file_is_an_exception(kind, tmp_path):
    whole = EXAMPLE / kind if "." in kind else shutil.make_archive(tmp_path / "whole", kind, EXAMPLE, "model.h5")
    with open(whole, "rb") as file:
        data = file.read()
    choose = random.Random(kind).randrange
    for index in range(8):
        flipped = bytearray(data)
        flipped[choose(min(len(data), 2000))] ^= 1 << choose(8)
        (tmp_path / f"{index}.flipped").write_bytes(flipped)
        (tmp_path / f"{index}.cut").write_bytes(data[: choose(len(data) * 9 // 10)])
    text = """if True:
        import pathlib, sys, tenon
        use = tenon.compile(sys.argv[1], preprocess="yolo").run if sys.argv[2] == "boot.png" else tenon.compile
        for path in pathlib.Path(sys.argv[3]).glob("?.*"):
            try:
                use(path)
            except tenon.Error:
                print(path.suffix)
    """
    assert script(text, EXAMPLE / "model.h5", kind, tmp_path).split().count(".cut") == 8
