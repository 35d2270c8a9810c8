"""A bundle that is used from its file's own pages."""

from __future__ import annotations

import os

from tenon._errors import Error
from tenon._instances import Bundle
from tenon._job import Job
from tenon._library import Bytes, FilePath, Group, c_string, call, lib
from tenon._model import Model
from tenon._pipelines import _instance_options, _open


def load_mapped(
    path: FilePath,
    *,
    model_id: int | None = None,
    threads: int | None = None,
    isa: str | None = None,
    **options: object,
) -> Model:
    """As `load`, but maps the bundle in place of reading it, so that processes share one copy.

    While the model lives, replace the file only by renaming another over it, as `save` does. Writing to it, as `cp`
    does, kills the process or corrupts its results.
    """
    settings, stored = _instance_options(threads, isa), Bytes()
    with Job("load_mapped", Group.KEY, options) as job:
        call(lib.tenon_bytes_map, c_string(path), job.limits, stored.out)
        try:
            bundle = _open(job, stored)
        except Error as error:
            raise type(error)(f"{os.fsdecode(path)}: {error}") from None
        model = Model(stored, Bundle(bundle, job.limits, settings), model_id)
    model._instances.prepare()
    return model
