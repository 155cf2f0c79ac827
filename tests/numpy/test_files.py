"""NumPy's files: each side reads what the other writes, bad files are refused, and a failed save loses nothing."""

import gzip
import io
import os
import pickle
import stat
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy

import baracuda_array as xp
from tests.support import DTYPES, assert_equal, noise, put

A = noise((3, 4), xp.float64)
NUMPYS = [dtype for dtype in DTYPES if dtype is not xp.bfloat16]


def written(write, *args, **kwargs):
    stream = io.BytesIO()
    write(stream, *args, **kwargs)
    return stream.getvalue()


def header(shape, descr="<f8"):
    return written(npy.write_array_header_1_0, {"shape": shape, "fortran_order": False, "descr": descr})


def zipped(data):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("a.npy", data)
    return io.BytesIO(stream.getvalue())


def shapes_of(a):
    return [a, a.T, a[0, 0, ...], a[:0], a[:1]]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
@pytest.mark.parametrize("order", "<>")
def test_we_read_what_numpy_writes(version, order, device):
    for dtype in NUMPYS:
        for a in shapes_of(noise((3, 4), dtype)):
            x = xp.load(io.BytesIO(written(npy.write_array, a.astype(dtype.newbyteorder(order)), version)))
            assert_equal(x, a)
            assert (x.device, x.flags.f_contiguous, x.flags.writeable) == (device, a.flags.f_contiguous, True)


def test_we_write_what_numpy_writes(device):
    for dtype in NUMPYS:
        for a in shapes_of(noise((3, 4), dtype)):
            assert written(xp.save, put(a)) == written(np.save, a)
    x = put(A)
    with xp.on_host_copy("error"):
        for ours, theirs in (((x + 1)[::-2], (A + 1)[::-2]), ([x[0], x[1]], A[:2]), (A.astype(">f4"),) * 2):
            assert written(xp.save, ours) == written(np.save, theirs)


@pytest.mark.parametrize("ns", [xp, np], ids=["ours", "through numpy"])
def test_bfloat16_keeps_its_dtype(ns, device):
    for a in shapes_of(noise((3, 4), xp.bfloat16)):
        single, archive = written(ns.save, put(a)), written(ns.savez_compressed, a=put(a))
        for load in (xp.load, np.load):
            assert_equal(xp.asarray(load(io.BytesIO(single))), a)
            assert_equal(xp.asarray(load(io.BytesIO(archive))["a"]), a)


@pytest.mark.parametrize("ns", [xp, np], ids=["ours", "through numpy"])
@pytest.mark.parametrize("name", ["savez", "savez_compressed"])
def test_archives(ns, name, device, tmp_path):
    path = tmp_path / "a.npz"
    getattr(ns, name)(tmp_path / "a", put(A), out=put(A).T, zeros=np.zeros(9999))
    assert (path.stat().st_size < 9999) == (name == "savez_compressed")
    with np.load(path) as theirs, xp.load(path) as ours:
        assert ours.files == list(ours) == theirs.files == ["out", "zeros", "arr_0"]
        np.testing.assert_array_equal(theirs["out"], A.T)
        x = ours["arr_0"]
    assert_equal(x, A)
    assert x.device == device
    with open(path, "rb") as stream:
        found = xp.load(stream, device="cpu")
    assert found["out"].device == xp.Device("cpu")
    getattr(ns, name)(path, x, labels=["x", "y"])
    with np.load(path) as theirs:
        assert theirs["labels"].tolist() == ["x", "y"]
    with pytest.raises(TypeError, match=r"'labels' in .*a\.npz.*U1"):
        xp.load(path)
    assert xp.load(io.BytesIO(written(xp.savez))) == {}


def test_numpys_other_arguments():
    for data in (io.BytesIO(written(np.save, A)), zipped(written(np.save, A))):
        with pytest.raises(ValueError, match="max_header_size"):
            xp.load(data, max_header_size=20)
    assert_equal(xp.load(zipped(written(np.save, A)), "r", True, encoding="latin1")["a"], A)


def test_paths_and_streams(device, tmp_path):
    for path in (tmp_path / "a", str(tmp_path / "b.npy"), os.fsencode(tmp_path / "c.d")):
        xp.save(path, put(A))
    assert sorted(os.listdir(tmp_path)) == ["a.npy", "b.npy", "c.d.npy"]
    assert_equal(xp.load(tmp_path / "a.npy"), A)
    for opener in (open, gzip.open):
        with opener(tmp_path / "several", "wb") as stream:
            xp.save(stream, put(A))
            xp.save(stream, put(A[0]))
        with opener(tmp_path / "several", "rb") as stream:
            assert_equal(xp.load(stream), A)
            assert_equal(xp.load(stream), A[0])
            with pytest.raises(EOFError, match="end"):
                xp.load(stream)
    with open(tmp_path / "a.npy") as stream, pytest.raises(TypeError, match="'rb'"):
        xp.load(stream)


def test_maps(device, tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, A)
    assert_equal(xp.load(path, "r"), A)
    xp.load(path, "c")[0] = 1
    xp.load(path, "r+", device="cpu")[1] = 2
    np.testing.assert_array_equal(np.load(path), [A[0], [2] * 4, A[2]])
    refused = [(path, "w+"), (io.BytesIO(path.read_bytes()), "r"), (zipped(b""), "r+")]
    for file, mode in refused + [(path, "r+")] * (device != xp.Device("cpu")):
        with pytest.raises(ValueError, match="mmap_mode"):
            xp.load(file, mode)
    os.truncate(path, 150)
    with pytest.raises(ValueError, match="truncated"):
        xp.load(path, "r+", device="cpu")
    assert path.stat().st_size == 150


@pytest.mark.parametrize("write", [np.save, np.savez, np.savez_compressed])
def test_every_truncation_is_named(write):
    data = written(write, A)
    for length in range(2, len(data)):
        with pytest.raises(ValueError, match=r"load: .*truncated"):
            xp.load(io.BytesIO(data[:length]), device="cpu")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_a_changed_byte_in_an_archive_is_harmless_or_named(write):
    data = written(write, a=A)
    for place in range(len(data)):
        changed = data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :]
        try:
            found = dict(xp.load(io.BytesIO(changed), device="cpu"))
        except ValueError as error:
            assert str(error).startswith("load: ")
        else:
            assert_equal(*found.values(), A)


BAD = {
    "absurd size": (header((10**9, 10**6)), ValueError, "8,000,000,000,000,000 bytes, and there are 0"),
    "overflowing size": (header((2**40, 2**40)), ValueError, "impossible shape"),
    "overflowing and empty": (header((0, 2**70)), ValueError, "impossible shape"),
    "negative size": (header((-1,)) + bytes(8), ValueError, "impossible shape"),
    "65 axes": (header((1,) * 65) + bytes(8), ValueError, "impossible shape"),
    "unknown dtype": (header((), "what"), ValueError, "header.*what"),
    "later version": (npy.magic(4, 0) + bytes(99), ValueError, "version is 4.0"),
    "garbled header": (header((2,)).replace(b"}", b"("), ValueError, "header.*damaged"),
    "text": (b"1,2,3\n4,5,6\n", ValueError, "1,2,3"),
    "strings": (written(np.save, ["a"]), TypeError, "U1"),
    "records": (written(npy.write_array, np.zeros(2, [("π", "f4")]), (3, 0)), TypeError, "unsupported dtype"),
    "numpy's bfloat16": (written(np.save, np.zeros(2, xp.bfloat16)), TypeError, "V2.*bfloat16"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_files(name, tmp_path):
    data, error, words = BAD[name]
    (tmp_path / "bad.npy").write_bytes(data)
    with pytest.raises(error, match=f"load: .*bad.npy.*{words}" if "header" not in words else words):
        xp.load(tmp_path / "bad.npy")
    with pytest.raises(error, match=words):
        xp.load(zipped(data))


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("a file was unpickled",)


@pytest.mark.parametrize("allowed", [False, True])
def test_nothing_is_unpickled(allowed):
    objects = written(np.save, np.array([Tripwire()]))
    for file in (io.BytesIO(pickle.dumps(Tripwire())), io.BytesIO(objects), zipped(objects)):
        with pytest.raises(ValueError, match=r"pickle.*never loaded"):
            xp.load(file, allow_pickle=allowed)


FAILING = {
    "a.npy": lambda path, x: xp.save(path, [{}], allow_pickle=False),
    "b.npy": lambda path, x: np.save(path, xp.broadcast_to(x[0, 0], (2**55,))),
    "c.npz": lambda path, x: xp.savez(path, x, [[1], [2, 3]]),
    "d.npz": lambda path, x: np.savez_compressed(path, x, np.ma.masked_less(A, 0)),
    "e.npz": lambda path, x: xp.savez(path, x, arr_0=x),
    "f.txt": lambda path, x: xp.savetxt(path, x, fmt="%d %d"),
}


@pytest.mark.parametrize("name", FAILING)
def test_a_failed_save_leaves_the_old_file(name, device, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises((ValueError, TypeError, MemoryError)):
        FAILING[name](tmp_path / name, put(A))
    assert (os.listdir(tmp_path), (tmp_path / name).read_text()) == ([name], "old")


def test_saving_keeps_links_permissions_and_pipes(tmp_path):
    real, link, pipe = tmp_path / "real", tmp_path / "link.npy", tmp_path / "pipe"
    real.touch(0o600)
    link.symlink_to(real)
    xp.save(link, A)
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o600)
    xp.save(link, xp.load(link, "r", device="cpu")[1:])
    np.testing.assert_array_equal(np.load(real), A[1:])
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        xp.savetxt(pipe, [1, 2], "%d")
        assert (reader.read(), pipe.is_fifo()) == (b"1\n2\n", True)
    with pytest.raises(FileNotFoundError, match="missing'"):
        xp.save(tmp_path / "missing" / "a", A)


@pytest.mark.parametrize("read", [xp.loadtxt, xp.genfromtxt])
def test_text(read, device, tmp_path):
    xp.savetxt(tmp_path / "a.txt.gz", put(A))
    assert gzip.decompress((tmp_path / "a.txt.gz").read_bytes()) == written(np.savetxt, A)
    assert_equal(read(tmp_path / "a.txt.gz"), A)
    (tmp_path / "sheet.csv").write_bytes(b"\xef\xbb\xbf1.5,2\r\n3,4\r\n")
    assert_equal(read(tmp_path / "sheet.csv", delimiter=","), [[1.5, 2], [3, 4]])
    (tmp_path / "wide.csv").write_text("1,2\n", "utf-16")
    assert_equal(read(tmp_path / "wide.csv", delimiter=",", encoding="utf-16"), [1, 2])
