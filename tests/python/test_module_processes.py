"""Models in Python, while other processes fork from it or replace their files."""

import shutil

import pytest
from command import ROOT
from module import script, tenon

BUNDLES = ROOT / "tests/bundles"


def test_a_pool_of_forked_workers_shares_a_model():
    text = """if True:
        import multiprocessing, sys, numpy as np, tenon
        model = tenon.load(sys.argv[1], threads=3)
        def work(level):
            return model.run(np.full(model.inputs[0].shape, level, np.float32))[0].tolist()
        want = list(map(work, range(6)))
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            assert pool.map(work, range(6)) == want
    """
    script(text, BUNDLES / "plain.tenon")


def test_a_state_that_a_fork_catches_in_use_must_be_reset():
    text = """if True:
        import os, sys, threading, numpy as np, pytest, tenon
        model = tenon.load(sys.argv[1], model_id=6, threads=2)
        step = np.ones(model.inputs[0].shape, np.float32)
        first, meeting = model.run(step)[0], threading.Barrier(2)
        threading.Thread(target=model._instances.lend, args=[lambda _: (meeting.wait(), meeting.wait())]).start()
        meeting.wait()
        if os.fork() == 0:
            with pytest.raises(tenon.Error, match="reset_state"):
                model.run(step)
            model.reset_state()
            os._exit(int((model.run(step)[0] != first).any()))
        meeting.wait()
        assert os.wait()[1] == 0
    """
    script(text, BUNDLES / "plain.tenon")


def test_a_loaded_file_may_be_written_over(tmp_path):
    text = """if True:
        import shutil, sys, numpy as np, tenon
        model = tenon.load(sys.argv[1])
        x = np.ones(model.inputs[0].shape, np.float32)
        want = model.run(x)[0]
        shutil.copyfile(sys.argv[2], sys.argv[1])
        assert (model.run(x)[0] == want).all()
    """
    script(text, shutil.copy(BUNDLES / "plain.tenon", tmp_path), BUNDLES / "narrow.tenon")


def test_a_mapped_file_may_be_saved_over(tmp_path):
    text = """if True:
        import pathlib, sys, numpy as np, tenon
        is_mapped = lambda: sys.argv[1] in pathlib.Path("/proc/self/maps").read_text()
        copied = tenon.load(sys.argv[1], model_id=2)
        assert not is_mapped()
        mapped = tenon.load_mapped(sys.argv[1], model_id=2)
        assert is_mapped()
        tenon.load(sys.argv[2]).save(sys.argv[1])
        x = np.ones(copied.inputs[0].shape, np.float32)
        assert (mapped.run(x)[0] == copied.run(x)[0]).all() and bytes(mapped) == bytes(copied)
        del mapped
        assert not is_mapped()
    """
    script(text, shutil.copy(BUNDLES / "plain.tenon", tmp_path), BUNDLES / "narrow.tenon")


def test_what_cannot_be_mapped_is_refused(tmp_path):
    (tmp_path / "empty").touch()
    for path, options, error, words in [
        (tmp_path / "missing", {}, tenon.FileError, "missing"),
        (tmp_path / "empty", {}, tenon.ModelError, "empty: not a Tenon bundle"),
        (BUNDLES / "encrypted.tenon", {}, tenon.InputError, "key"),
        (BUNDLES / "plain.tenon", {"limit": {"file_bytes": 100}}, tenon.LimitError, "file-bytes"),
    ]:
        with pytest.raises(error, match=words):
            tenon.load_mapped(path, **options)
