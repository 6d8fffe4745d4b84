"""One look for all plots. Matplotlib is used without pyplot, so no window or global is touched."""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator
from numpy.typing import NDArray
from PIL import Image

from tilewright._report.blocks import Plot, clip, time_text

# Okabe and Ito's colours, which readers with any kind of colour vision can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, RED = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
)
GREY, INK = "#8c959f", "#1f2328"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED)
WIDTH = 10.0
_STYLE = {
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e8eb",
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.markeredgewidth": 0,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Also sets aside the user's matplotlibrc, which might ask for LaTeX."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.*layout not applied|Matplotlib curr")
        yield


def panels(count: int, across: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """`height` is that of one row, in inches."""
    across = min(count, across)
    down = math.ceil(count / across)
    figure = Figure((WIDTH, height * down + 0.35), dpi=150, layout="constrained")
    grid = figure.subplots(down, across, squeeze=False, **options).ravel().tolist()
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def finish(figure: Figure, name: str, title: str, subject: str, caption: str) -> Plot:
    """The picture names its kernel and device, since it is going to be pasted somewhere else."""
    room = 112 - len(title)  # The end is kept, since it names the device and the toolchain.
    subject = subject if len(subject) <= room else f"{subject[:24]}…{subject[25 - room :]}"
    heading = f"{title}: {short(subject, room)}"
    figure.suptitle(heading, x=0.005, ha="left", fontsize=10.5)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    pixels = np.asarray(canvas.buffer_rgba())  # type: ignore[no-untyped-call]
    # A palette makes the file a third of the size.
    image = Image.fromarray(pixels).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    image.save(file := io.BytesIO(), "PNG")
    return Plot(name, title, caption, file.getvalue())


def short(value: object, length: int = 18) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return clip(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text), length)


def dots(axes: Axes, x: Any, y: Any, colour: str = BLUE, **options: Any) -> None:
    """They shrink and fade as they grow in number, so that density shows."""
    crowd = np.log10(max(len(x), 1))
    size, alpha = (
        np.interp(crowd, (2, 5), (4.5, 1.5)),
        np.interp(crowd, (1.5, 3, 5), (0.8, 0.45, 0.15)),
    )
    axes.plot(x, y, "o", color=colour, **{"markersize": size, "alpha": alpha, **options})


def histogram(axes: Axes, values: NDArray[np.float64], colour: str = BLUE) -> None:
    """In bins that are equal on a log axis."""
    bins = int(np.clip(2 * np.sqrt(len(values)), 8, 40))
    counts, edges = np.histogram(
        values, np.geomspace(values.min() / 1.01, values.max() * 1.01, bins + 1)
    )
    axes.stairs(counts, edges, fill=True, color=colour)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def legend(axes: Axes) -> None:
    for handle in axes.legend(loc="upper left", handletextpad=0.2).get_lines():
        handle.set(alpha=1, markersize=5)


def name_ticks(axis: Axis, names: Sequence[object], room: int) -> None:
    """Labels the places 0, 1, 2 and so on, along an axis that has `room` characters."""
    texts = [short(name) for name in names]
    widest = max(map(len, texts)) + 1
    slanted = axis.axis_name == "x" and len(texts) * widest > room and widest > 5  # type: ignore[attr-defined]
    step = math.ceil(len(texts) * (3 if slanted else widest) / room)
    axis.set_ticks(range(0, len(texts), step), texts[::step])
    for label in axis.get_majorticklabels() if slanted else ():
        label.set(rotation=35, ha="right", rotation_mode="anchor")


def log_times(axis: Axis) -> None:
    _logarithmic(axis, time_text)


def log_ratios(axis: Axis) -> None:
    _logarithmic(
        axis,
        lambda ratio: (
            np.format_float_positional(ratio, 5, fractional=False, trim="-")
            + "\N{MULTIPLICATION SIGN}"
        ),
    )


def _logarithmic(axis: Axis, formatter: Callable[[float], str]) -> None:
    cast(Any, axis.axes).set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    log_ticks(axis, formatter)


def log_ticks(axis: Axis, formatter: Callable[[float], str]) -> None:
    axis.set_major_locator(RoundNumbers())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: formatter(value)))


class RoundNumbers(Locator):
    """Ticks for a log axis that may span 5% or nine decades. Matplotlib's own need a decade."""

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        return self.tick_values(*sorted(self.axis.get_view_interval()))

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        # Matplotlib reckons with labels of about five characters, and a time has more.
        most = int(np.clip(0.62 * self.axis.get_tick_space(), 3, 7)) if self.axis else 6
        if vmin <= 0:
            return []
        if vmax < 2.5 * vmin:
            unit = 10 ** math.floor(math.log10(max(vmax - vmin, vmin * 1e-3) / most))
            step = next(
                (unit * s for s in (1, 2, 5) if (vmax - vmin) / (unit * s) < most), unit * 10
            )
            return [i * step for i in range(math.ceil(vmin / step), math.floor(vmax / step) + 1)]
        decades = range(math.floor(math.log10(vmin)), math.ceil(math.log10(vmax)) + 1)
        for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
            ticks = [s * 10.0**d for d in decades for s in steps if vmin <= s * 10.0**d <= vmax]
            if len(ticks) <= most:
                return ticks
        return ticks[:: math.ceil(len(ticks) / most)]

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        if not 0 < v0 <= v1 < math.inf:
            return 1.0, 10.0
        return (v0 / 1.05, v1 * 1.05) if v1 < v0 * 1.001 else (v0, v1)
