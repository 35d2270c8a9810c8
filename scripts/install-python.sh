#!/bin/sh
# Installs a requirements file into a virtual environment, which is made first if need be.
# PYTHON names the interpreter to make it with.
# Usage: install-python.sh FOLDER REQUIREMENTS
set -eu

venv=$1
requirements=$2
install_packages=$(dirname "$0")/install-packages.sh

suitable() {
    "$1" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

if [ ! -x "$venv/bin/pip" ]; then
    python=${PYTHON:-python3}
    if [ -z "${PYTHON:-}" ] && ! suitable python3; then
        "$install_packages" python3 python3-venv
        if ! suitable python3; then # Ubuntu 22.04, whose default is 3.10
            "$install_packages" python3.11 python3.11-venv
            python=python3.11
        fi
    fi
    if ! suitable "$python"; then
        echo "$python is not Python 3.11 or later with the venv module. Set PYTHON to one that is." >&2
        exit 1
    fi
    "$python" -m venv "$venv"
fi

echo "Installing the Python packages of $requirements into $venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
