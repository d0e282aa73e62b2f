"""The disk cache, between processes, with each device's own kind of entry."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.kernels import Device
from harness.libtile import library

MAX_ENTRIES = 65536
SOURCE = """
kernel k(out, n: Constant[int] = 5):
    store(out, 0, cumsum(full(4, n, int32)))
"""
RIGHT = "k out=int32[4] --expect out=[5,10,15,20]"


@pytest.fixture(autouse=True)
def source(write):
    write(SOURCE)


@pytest.fixture
def own_device(place, tmp_path, monkeypatch):
    """Opens the device, with the same cache as `run_alone`, and with these variables."""
    opened = []

    def open_device(**env):
        for name, value in {"TILE_CACHE_DIR": str(tmp_path / "cache"), **env}.items():
            monkeypatch.setenv(name, value)
        opened.append(Device(place))
        return opened[-1]

    yield open_device
    for device in opened:
        device.free_modules()
        library().tile_device_close(device.handle)


def test_history_is_no_part_of_a_key(own_device, run_alone):
    module = own_device().load(f"import math\nkernel other(x):\n    store(x, 0, math.floor(load(x, 0, 4)))\n{SOURCE}")
    module.other(np.zeros(4, np.float32))
    for n in (3, 4, 5):
        module.k(np.zeros(4, np.int32), n)
    assert "compiled=0 disk_hits=1" in run_alone(RIGHT)


def test_a_storm_is_named_and_capped(own_device, tmp_path, capfd):
    kernel, out = own_device(TILE_LOG="1", TILE_CACHE_SIZE="16K").load(SOURCE).k, np.zeros(4, np.int32)
    for n in range(20):
        kernel(out, n)
        assert out[3] == 4 * n
    assert "k: new instance for n=19 (was 18)" in capfd.readouterr().err
    assert 0 < sum(entry.stat().st_size for entry in (tmp_path / "cache").iterdir()) <= 16 * 1024


@pytest.mark.devices("cpu")
def test_the_count_of_entries_is_capped(run_alone, tmp_path):
    run_alone(RIGHT)
    (entry,) = (tmp_path / "cache").iterdir()
    for number in range(MAX_ENTRIES + 100):
        if number % 1000 == 0:  # links are quicker to make than files, but a file can have only so many
            linked = shutil.copy(entry, tmp_path / str(number))
        os.link(linked, entry.with_stem(f"{number:032x}"))
    run_alone("k out=int32[4] n=1 --expect out=[1,2,3,4]")
    assert len(os.listdir(tmp_path / "cache")) <= MAX_ENTRIES


def test_sixteen_processes_fill_one_folder(run_alone, tmp_path):
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(run_alone, [RIGHT] * 16))
    assert len(list((tmp_path / "cache").iterdir())) == 1
    assert "compiled=0 disk_hits=1" in run_alone(RIGHT)


def test_damage(run_alone, tmp_path):
    run_alone(RIGHT)
    (entry,) = (tmp_path / "cache").iterdir()
    whole = entry.read_bytes()
    middle = len(whole) // 2
    for spoilt in (b"", whole[:-1], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], whole * 2):
        entry.write_bytes(spoilt)
        assert "compiled=1 disk_hits=0" in run_alone(RIGHT)
    assert "compiled=0 disk_hits=1" in run_alone(RIGHT)
    entry.unlink()
    entry.mkdir()
    assert "compiled=1 disk_hits=0" in run_alone(RIGHT)
    assert "compiled=1 disk_hits=0" in run_alone(RIGHT, TILE_CACHE_DIR=str(tmp_path / "k.tile/cache"))
    assert "compiled=1 disk_hits=0" in run_alone(RIGHT, TILE_CACHE_DIR=str(tmp_path / "small"), TILE_CACHE_SIZE="1")
