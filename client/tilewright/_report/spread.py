"""A data set at a glance: how run times are spread across its shapes or graphs."""

import numpy as np

from tilewright._report import drawing
from tilewright._report.blocks import Plot, factor
from tilewright._report.setup import Setup
from tilewright_core.wording import count

_LEAST_SHAPES, _LEAST_TUNED_SHAPES = 2, 8


def plot(setup: Setup) -> Plot | None:
    timed = [
        (shape, np.array(list(times.values()))) for shape, times in enumerate(setup.times) if times
    ]
    if len(setup.times_ns) < 2 or (len(timed) < _LEAST_TUNED_SHAPES and not setup.is_imported):
        return None
    least, mean, greatest = np.array([(t.min(), t.mean(), t.max()) for _, t in timed]).T
    if len(timed) < _LEAST_SHAPES or (least == greatest).all():
        figure, [axes] = drawing.panels(1, 1, 2.2)
        drawing.histogram(axes, setup.times_ns)
        drawing.log_times(axes.xaxis)
        axes.set(xlabel="run time", ylabel="configs")
        caption = f"All {count(len(setup.times_ns), 'time')}, of {count(len(timed), 'shape')}."
        return drawing.finish(figure, "run-times", "Run times", setup.subject, caption)
    defaults = [setup.time_of(shape, setup.records[shape].default) for shape, _ in timed]
    unit = "default" if all(defaults) else "median"
    scale = np.array(defaults if all(defaults) else [np.median(times) for _, times in timed])
    figures = {"least": least, "mean": mean, "greatest": greatest, "range": greatest - least}
    figure, panels = drawing.panels(8, 4, 1.9)
    for raw, normalised, (name, values) in zip(panels, panels[4:], figures.items(), strict=False):
        drawing.histogram(raw, values[values > 0])
        drawing.log_times(raw.xaxis)
        raw.set_title(name)
        drawing.histogram(normalised, (values / scale)[values > 0], drawing.GREEN)
        drawing.log_ratios(normalised.xaxis)
        normalised.set_title(f"{name}, over the {unit}")
    for axes in panels[::4]:
        axes.set_ylabel("shapes")
    caption = (
        f"Over the configs of each of {count(len(timed), 'shape')}: above in time, and below over "
        f"the time of the shape's {unit} config. In the median shape, the slowest config takes "
        f"{factor(float(np.median(greatest / least)))} the time of the fastest."
    )
    if flat := int((least == greatest).sum()):
        caption += f" The ranges leave out {count(flat, 'shape')} with only one time."
    return drawing.finish(figure, "run-times", "Run times across shapes", setup.subject, caption)
