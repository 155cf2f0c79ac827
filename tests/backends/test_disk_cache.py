"""Whatever is in the cache's folder, and whoever else is using it, the results are right."""

import errno
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import baracuda_array as xp
from baracuda_array._backends.cuda.runtime import compiler, disk_cache
from tests.support import assert_equal


def compiles(factor=7):
    xp.plans.clear()
    with xp.profile() as profile:
        assert_equal(xp.arange(3) * factor, [0, factor, 2 * factor])
    return len(profile.compiles)


def files(folder):
    return [path for path in folder.rglob("*") if not path.is_dir()]


def test_a_kernel_is_compiled_once_and_then_read_from_disk(gpu, cold):
    assert (compiles(), compiles()) == (1, 0)
    assert [path.suffix for path in files(cold)] == [".bin"]


def test_the_key_covers_source_and_compiler():
    assert len({disk_cache.path_of(source, identity) for source in "ab" for identity in "ab"}) == 4


def another_kernel(path):
    compiles(0.5)
    (other,) = set(files(path.parents[1])) - {path}
    other.replace(path)


def pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("not a kernel\n" * 100),
        lambda path: path.chmod(0o666),
        another_kernel,
        pipe,
    ],
    ids=["truncated", "empty", "foreign", "open to all", "another kernel", "pipe"],
)
def test_a_file_that_cannot_be_trusted_is_replaced(gpu, cold, damage):
    compiles()
    damage(*files(cold))
    assert (compiles(), compiles()) == (1, 0)


def test_a_file_of_another_user_is_not_read(tmp_path, monkeypatch):
    disk_cache.write(path := tmp_path / "00" / "a.bin", b"kernel")
    assert disk_cache.read(path) == b"kernel"
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    assert disk_cache.read(path) is None


def test_the_cache_is_private_whatever_the_umask(cold):
    before = os.umask(0)
    try:
        disk_cache.write(path := disk_cache.path_of("a", "b"), b"kernel")
    finally:
        os.umask(before)
    assert [entry.stat().st_mode & 0o777 for entry in (cold, path.parent, path)] == [0o700, 0o700, 0o600]


@pytest.mark.parametrize("fault", ["not a folder", "read-only"])
def test_an_unusable_folder_warns_once(gpu, cold, fault, monkeypatch):
    def refuse(**_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    if fault == "read-only":  # Permissions would not stop root.
        monkeypatch.setattr(disk_cache.tempfile, "mkstemp", refuse)
    else:
        cold.write_text("a file")
    with pytest.warns(RuntimeWarning, match="BARACUDA_CACHE_DIR") as caught:
        assert (compiles(), compiles(), compiles(0.5)) == (1, 1, 1)
    assert len(caught) == 1


def test_a_full_folder_warns_once_and_is_left_with_no_part_of_a_file(cold):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.warns(RuntimeWarning, match="BARACUDA_CACHE_DIR") as caught:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
        try:
            for source in "abc":
                disk_cache.write(disk_cache.path_of(source, ""), bytes(2 << 20))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (len(caught), files(cold)) == (1, [])


def test_the_cache_is_bounded_and_keeps_what_is_used(cold, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 256 * 3500)
    used, *others = paths = [cold / "00" / f"{number:064x}.bin" for number in range(20)]
    disk_cache.write(used, bytes(1000))
    (notes := used.with_name("notes.txt")).write_bytes(bytes(5000))
    (abandoned := used.with_name(f"{used.name}.x_1.tmp")).write_bytes(bytes(1000))
    os.utime(abandoned, (0, 0))
    for second, path in enumerate(others, 1):
        disk_cache.write(path, bytes(1000))
        os.utime(path, (second, second))
        os.utime(used, (0, 0))
        assert disk_cache.read(used)
    assert set(files(cold)) == {used, notes, *paths[-2:]}


def test_eight_processes_on_one_cold_cache(gpu, cold):
    script = """
import os, sys
import baracuda_array as xp
if os.environ["BARACUDA_DEVICE"] == "cuda:99":
    from tests import emulator
    emulator.device()
x = xp.empty(1)
print(flush=True)
sys.stdin.read()
print(int(xp.sum(xp.arange(100_000) * 3)))
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command, root = [sys.executable, "-c", script], Path(__file__).parents[2]
    processes = [subprocess.Popen(command, cwd=root, text=True, **pipes) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            assert (process.stdout.read(), process.stderr.read()) == (f"{3 * sum(range(100_000))}\n", "")
    assert files(cold)
    assert all(path.suffix == ".bin" and disk_cache.read(path) for path in files(cold))


def test_a_key_covers_the_headers_that_its_source_includes_and_no_others(monkeypatch):
    source, headers = '#include "ctc/ctc.cuh"', compiler.headers()
    before = disk_cache.path_of(source, "")
    for name, matters in (("ctc/ctc.cuh", True), ("types.cuh", True), ("nms/nms.cuh", False)):
        with monkeypatch.context() as patch:
            patch.setitem(headers, name, headers[name] + b"\n")
            assert (disk_cache.path_of(source, "") != before) == matters
