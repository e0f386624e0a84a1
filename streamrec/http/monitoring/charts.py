"""The dashboard's charts as SVG, drawn here so that the page needs no library of its own."""

import math
from typing import Literal

from streamrec import clock
from streamrec.charts import Tick, xy_chart

Chart = Literal["hit-rate", "throughput", "lag"]
Series = dict[str, list[tuple[float, float]]]

_MAX_POINTS = 150
_MIN_SECONDS, _MAX_SECONDS = 30, 1800
_TICK_SECONDS = (10, 30, 60, 120, 300, 600, 900)
# In pixels: the space for a label on the time axis, and for an entry of the legend.
_TICK_WIDTH, _ENTRY_WIDTH, _ENTRY_HEIGHT = 90, 260, 20


def draw(chart: Chart, series: Series, width: int) -> bytes:
    """Render a time series chart as SVG.

    It ends at the present, so a series that has stopped ends short of the edge.
    """
    is_main, now = chart == "hit-rate", clock.now_ms() / 1000
    series = {
        name: [(moment - now, value) for moment, value in points if moment > now - _MAX_SECONDS]
        for name, points in series.items()
    }
    every_point = [point for points in series.values() for point in points]
    seconds = max([_MIN_SECONDS, *(-moment for moment, _ in every_point)])
    highest = max((value for _, value in every_point), default=0)
    columns = max(width // _ENTRY_WIDTH, 1)
    plot = xy_chart(
        width=width,
        height=220 + _ENTRY_HEIGHT * math.ceil(len(series) / columns) if is_main else 180,
        margin_bottom=24 if is_main else 0,
        margin_right=16,
        range=(0, 1.1 * highest or 1),
        xrange=(-seconds, 0),
        x_labels=_time_ticks(seconds, width),
        show_dots=is_main,
        dots_size=2,
        show_legend=is_main,
        legend_at_bottom=True,
        legend_at_bottom_columns=columns,
        truncate_legend=28,
        no_data_text="Nothing measured lately",
        value_formatter=lambda value: f"{value:.2f}" if is_main else f"{value:,.10g}",
    )
    # No model is known during a start, and pygal fails without a series.
    for name, points in (series or {"": []}).items():
        plot.add(name, points[:: -(len(points) // _MAX_POINTS + 1)][::-1])
    svg: bytes = plot.render()
    return svg


def _time_ticks(seconds: float, width: int) -> list[Tick]:
    """Round times before now, as many as fit.

    >>> [tick["label"] for tick in _time_ticks(400, 360)]
    ['now', '-2 min', '-4 min', '-6 min']
    """
    step = next(one for one in _TICK_SECONDS if seconds / one <= width / _TICK_WIDTH)
    unit, name = (60, "min") if step >= 60 else (1, "s")
    return [
        {"value": -ago, "label": f"-{ago // unit} {name}" if ago else "now"}
        for ago in range(0, int(seconds) + 1, step)
    ]
