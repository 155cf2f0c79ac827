"""matplotlib draws the same pixels from our arrays as from NumPy's."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import noise

Figure = pytest.importorskip("matplotlib.figure").Figure
Canvas = pytest.importorskip("matplotlib.backends.backend_agg").FigureCanvasAgg

DATA = {"x": np.linspace(1, 4, 8), "y": noise(8), "e": abs(noise(8, seed=1)), "z": noise((8, 8), xp.float64)}
DATA |= {"rgb": noise((4, 4, 3), xp.uint8) * 25, "holed": np.where(DATA["z"] > 1, np.nan, DATA["z"])}
CALLS = """
    ax.plot(x, y); ax.plot(z[:, :2]); ax.plot(x[0], y[0], "o"); ax.step(x, holed[0]); ax.plot([y.min(), y.max()])
    ax.scatter(x, y, s=e * 50, c=y); ax.scatter(x, e, c=rgb.reshape(-1, 3)[:8] / 256)
    ax.imshow(holed, vmin=z.min(), vmax=z.max(), extent=(x[0], x[-1], x[0], x[-1]))
    ax.imshow(rgb)
    ax.hist(y, bins=4); ax.hist(z[:, :2], bins=x - 3); ax.hist(y, weights=e, range=(y.min(), y.max()))
    ax.contourf(x, x, z); ax.contour(holed, levels=x - 2)
    ax.figure.colorbar(ax.pcolormesh(x, x, holed))
    ax.bar(x, y); ax.bar(x, y, width=e / 4, yerr=e); ax.barh(x, e, left=y)
    ax.errorbar(x, y, yerr=e, xerr=abs(z[:2]))
    ax.fill_between(x, y, y + e, where=y > -1); ax.stackplot(x, e, e)
    ax.plot(x, y); ax.set_xlim(x[1], x.max()); ax.set_ylim(y[:2]); ax.axhline(y[0]); ax.axvspan(x[2], x[3])
    ax.plot(x, y); ax.set_xticks(x); ax.text(x[1], y[1], f"{y[1]:.1f}"); ax.annotate("a", (x[2], y[2]))
    ax.quiver(x, x, z, z.T); ax.loglog(x, e)
    ax.boxplot(z); ax.violinplot(y); ax.stem(x, y)
    ax.hist2d(x, y, bins=3); ax.pie(e)
"""


def pixels(call, array):
    figure = Figure((1.5, 1.5), 50)
    ax = figure.add_axes((0, 0, 1, 1))
    exec(call, {"ax": ax, **{name: array(data) for name, data in DATA.items()}})
    ax.set_axis_off()  # The ticks take most of the time, and the limits show in the picture.
    canvas = Canvas(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())


def test_what_matplotlib_relies_on(device):
    x = xp.asarray([[1.0], [2.0]])
    with xp.on_host_copy("error"):
        host = x.to_numpy()
        ours, labels, nothing = np.broadcast_arrays(x, ["a", "b", "c"], None)
    host[0] = 5
    assert (type(host), host.tolist(), x.tolist()) == (np.ndarray, [[5], [2]], [[1], [2]])
    assert (ours.device, ours.tolist()) == (device, [[1] * 3, [2] * 3])
    assert (labels.tolist(), nothing.tolist()) == ([["a", "b", "c"]] * 2, [[None] * 3] * 2)
    assert np.subtract(x, 1, dtype=np.dtypes.Float32DType).dtype == xp.float32


@pytest.mark.parametrize("call", CALLS.split("\n    ")[1:], ids=str.strip)
def test_the_same_pixels(call, device):
    wanted = pixels(call, np.array)
    assert wanted.min() < 255
    np.testing.assert_array_equal(pixels(call, xp.array), wanted)
