"""`loadtxt` and `genfromtxt` load what NumPy's do."""

import bz2
import codecs
import gzip
import io
import lzma

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_equal

TEXT = "# °C\n1.5,2\n3,4\n"
TABLE = np.array([[1.5, 2], [3, 4]])
both = pytest.mark.parametrize("name", ["loadtxt", "genfromtxt"])


@both
@pytest.mark.parametrize("data", [TEXT.encode("latin1"), TEXT.encode(), TEXT[5:].encode("utf-8-sig")], ids=repr)
def test_bytes_from_any_source(name, data, device):
    lines = data.splitlines()
    for source in (io.BytesIO(data), lines, iter(lines), gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(data)))):
        x = getattr(xp, name)(source, delimiter=",")
        assert x.device == device and x.flags.writeable
        assert_equal(x, TABLE)


@both
@pytest.mark.parametrize("encoding", [None, "utf-8", "UTF8", "utf-8-sig"])
def test_a_byte_order_mark_is_skipped_however_the_file_is_opened(name, encoding, tmp_path):
    data = codecs.BOM_UTF8 + TEXT[5:].encode()
    for suffix, pack in {"csv": bytes, "gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}.items():
        (tmp_path / f"a.{suffix}").write_bytes(pack(data))
        assert_equal(getattr(xp, name)(fname=tmp_path / f"a.{suffix}", delimiter=",", encoding=encoding), TABLE)
    with open(tmp_path / "a.csv", encoding=encoding) as file:
        assert_equal(getattr(xp, name)(file, delimiter=","), TABLE)


@both
@pytest.mark.parametrize("encoding", ["latin1", "utf-16", "shift_jis"])
def test_other_encodings(name, encoding, tmp_path):
    (tmp_path / "a").write_text(TEXT, encoding)
    assert_equal(getattr(xp, name)(str(tmp_path / "a"), delimiter=",", encoding=encoding), TABLE)


@both
def test_an_open_file_is_read_no_further_than_asked(name):
    file = io.StringIO("1 2\n3 4\n5 6\n")
    assert_equal(getattr(xp, name)(file, max_rows=1), np.array([1.0, 2]))
    assert file.readline() == "3 4\n"


ROWS, NAMED = ["1 2 3", "4 5 6"], ["x y kind", "1 2.5 a", "3 4.5 b"]
CALLS = [
    "loadtxt(ROWS, int, '#', None, None, 1, (0, 2), False, 2, 'ascii', 1)",
    "loadtxt(ROWS, '>i2', unpack=True)",
    "loadtxt(ROWS, usecols=ns.asarray([2, 0]), skiprows=ns.asarray([1]).sum())",
    "loadtxt(['1+2j 3'], complex)",
    "loadtxt(['7'])",
    "loadtxt(['\"1,5\";2'], delimiter=';', quotechar='\"', converters=lambda cell: cell.replace(',', '.'))",
    "loadtxt([b'1\\xb0 2'], converters={0: lambda cell: cell.rstrip('°')})",
    "loadtxt(ROWS, converters=lambda cell: float(cell.decode()), encoding='bytes')",
    "loadtxt(NAMED, 'i4,f4,U1', skiprows=1, unpack=True)",
    "loadtxt(['1 2'], 'i4,f4', unpack=True)",
    "loadtxt(NAMED, str)",
    "loadtxt(['2020-01-01'], 'M8[D]', ndmin=1)",
    "loadtxt(ROWS, [('id', 'i8'), ('at', 'f8', 2)], unpack=True)",
    "genfromtxt(NAMED, None, names=True)",
    "genfromtxt(NAMED, None, names=True, unpack=True)",
    "genfromtxt(NAMED, names=True, usecols='y', unpack=True)",
    "genfromtxt(NAMED, skip_header=1, skip_footer=1)",
    "genfromtxt([b'1,\\xb0', b'3,'], int, delimiter=',', missing_values='°', filling_values=-1)",
    "genfromtxt(['12345'], delimiter=(2, 3), ndmin=2)",
    "genfromtxt(['True False'], None)",
    "genfromtxt(['1,'], delimiter=',', filling_values=ns.asarray([9.0]).sum())",
]


@pytest.mark.parametrize("call", CALLS)
def test_keywords(call, device):
    found, wanted = (eval(f"ns.{call}", globals() | {"ns": ns}) for ns in (xp, np))
    for x, a in zip(found, wanted, strict=True) if isinstance(wanted, list) else [(found, wanted)]:
        if a.dtype.kind in "biufc":
            assert x.device == device
            assert_equal(x, a.astype(a.dtype.newbyteorder("=")))
        else:
            np.testing.assert_array_equal(x, a, strict=True)


@both
def test_messages(name):
    read = getattr(xp, name)
    with pytest.raises(TypeError, match=f"{name}: .*cannot go to a device"):
        read(NAMED, str, device="cpu")
    with pytest.raises(TypeError, match=f"{name}: .*'delimeter'"):
        read(ROWS, delimeter=",")
    with pytest.raises((TypeError, ValueError), match=r"(?s)fname must be .*int"):
        read(3)
    with pytest.warns(UserWarning, match="# nothing"):
        assert read(["# nothing"]).shape == (0,)


def test_a_mask_stays_with_numpy():
    assert xp.genfromtxt(["1,", "3,4"], delimiter=",", usemask=True).tolist() == [[1, None], [3, 4]]
