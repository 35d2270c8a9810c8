"""Builds a wheel that carries its shared libraries, with the licence notices of their Debian packages."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def tool(*arguments: str | Path) -> None:
    """Runs a module of this Python, whose programs, such as patchelf, come first on the path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([sys.executable, "-m", *arguments], check=True, env={**os.environ, "PATH": path})


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def debian_package(library: Path) -> str:
    """The package that a carried library came from. auditwheel has put a hash in its name."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)
    owners = subprocess.check_output(["dpkg-query", "--search", f"*/{name}"], text=True)
    return owners.split(":")[0]


def add_notices(wheel: Path) -> None:
    """`wheel` is unpacked. Debian's notices give common licences by reference, so their texts come too."""
    folder = only(wheel, "*.dist-info") / "licenses" / "libraries"
    folder.mkdir()
    rows = ["Each library in tenon.libs, and the Debian source package that it was built from.\n"]
    for library in sorted((wheel / "tenon.libs").iterdir()):
        package = debian_package(library)
        query = ["dpkg-query", "--show", "--showformat=${source:Package} ${source:Version}\n", package]
        source = subprocess.check_output(query, text=True).splitlines()[0]
        rows.append(f"{library.name}: {source}; see {package}.copyright")
        shutil.copy(f"/usr/share/doc/{package}/copyright", folder / f"{package}.copyright")
    (folder / "README").write_text("\n".join(rows) + "\n")
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put the wheel")
    parser.add_argument("pip_options", nargs=argparse.REMAINDER, help="for `pip wheel`")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        plain, repaired, unpacked = (Path(temporary) / name for name in ("plain", "repaired", "unpacked"))
        tool("pip", "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", plain, *args.pip_options, ROOT)
        tool("auditwheel", "repair", "--zip-compression-level", "0", "--wheel-dir", repaired, only(plain, "*.whl"))
        tool("wheel", "unpack", "--dest", unpacked, only(repaired, "*.whl"))
        add_notices(only(unpacked, "*"))
        tool("wheel", "pack", "--dest-dir", args.folder, only(unpacked, "*"))


if __name__ == "__main__":
    main()
