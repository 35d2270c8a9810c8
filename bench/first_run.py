"""A program that loads a stored model in one peer, runs it once and ends. Without arguments it only starts Python.

Usage: python -m bench.first_run [PACKAGE MODEL INPUT.npy...]
"""

import os
import sys
from pathlib import Path

import numpy as np

from bench.case import ModelFile
from bench.peers import PEERS

if __name__ == "__main__":
    if sys.argv[1:]:
        package, model, *inputs = sys.argv[1:]
        (peer,) = (peer for peer in PEERS if peer.package == package)
        session = peer.load(ModelFile(Path(model), [np.load(path) for path in inputs]), 1)
        session.run()
    os._exit(0)  # tidying up is no part of the time to a first result
