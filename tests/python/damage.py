"""Spoils files at random, mostly in their structure, where a fault can do more than change a weight."""

import functools
import gzip
import io
import struct
import tarfile
import zipfile

import numpy as np
from bundle_reader import xxh64

ARCHIVES = (".tar.gz", ".zip", ".keras")


def pack(suffix, members):
    """The same members always give the same bytes."""
    data = io.BytesIO()
    if suffix != ".tar.gz":
        with zipfile.ZipFile(data, "w") as archive:
            for name, contents in members.items():
                archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED, 1)
        return data.getvalue()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, contents in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(contents)
            archive.addfile(entry, io.BytesIO(contents))
    return gzip.compress(data.getvalue(), 1, mtime=0)


def unpack(suffix, data):
    if suffix != ".tar.gz":
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive if entry.isfile()}


@functools.lru_cache(256)
def structure(data):
    """Where the counts, offsets and codes probably are: near small bytes and digits, where few have the top bit set."""
    values = np.frombuffer(data, np.uint8)

    def nearby(flags, width):
        return np.convolve(flags.astype(np.uint8), np.ones(width, np.uint8), "same")[: len(values)]

    calm = nearby((values >= 128) & (values < 255), 24) <= 3
    numbers = ((values > 0) & (values < 32)) | ((values >= ord("0")) & (values <= ord("9")))
    return np.flatnonzero(calm & (nearby(numbers, 3) > 0)).astype(np.uint32)


def truncate_or_flip(data, random):
    if random.random() < 0.12:
        near_end = max(0, len(data) - random.integers(1, 64))
        return data[: random.choice([random.integers(len(data)), near_end, min(random.integers(200), near_end)])]
    spoilt, places = bytearray(data), structure(data)
    for _ in range(random.choice([1] * 7 + [2, 3, 8])):
        place = random.choice(places) if len(places) and random.random() < 0.9 else random.integers(len(data))
        spoilt[place] ^= 1 << int(random.integers(8))
    return bytes(spoilt)


def reseal(bundle):
    """Gives a bundle the size and the checksum of what is left of it."""
    rest = struct.pack("<Q", len(bundle)) + bundle[32:]
    return bundle[:16] + struct.pack("<Q", xxh64(rest)) + rest if len(bundle) >= 32 else bundle


def damage(suffix, data, random):
    """Returns the spoilt file, and whether a checksum still covers the damage."""
    if suffix in ARCHIVES and random.random() < 0.5:
        members = unpack(suffix, data)
        name = random.choice([name for name, contents in members.items() if len(contents) > 100])
        return pack(suffix, members | {name: truncate_or_flip(members[name], random)}), False
    spoilt = truncate_or_flip(data, random)
    if suffix == ".tenon" and random.random() < 0.85:
        return reseal(spoilt), False
    return spoilt, suffix in (*ARCHIVES, ".tenon")
