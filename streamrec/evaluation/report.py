"""The evaluation report: a comparison of models as one self-contained HTML page."""

from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from streamrec.charts import COLOURS
from streamrec.evaluation import findings, table
from streamrec.evaluation.plots import plots

if TYPE_CHECKING:
    from streamrec.evaluation.comparison import Comparison


def page(comparison: "Comparison") -> str:
    templates = Environment(
        loader=PackageLoader("streamrec", "evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    summary, lead = comparison.summary, comparison.summary["winner"]
    return templates.get_template("report.html").render(
        summary=summary,
        caption=findings.caption(summary),
        notes=findings.notes(summary),
        winner=lead["model"] if lead and lead["significant"] else None,
        types=table.type_rows(summary),
        groups=table.groups(summary),
        segments=table.SEGMENTS,
        segment_shares=table.segment_shares(summary),
        colours=COLOURS,
        plots=plots(comparison.results),
    )
