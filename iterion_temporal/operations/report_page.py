"""A run's report as one HTML page, which loads nothing and runs no script."""

from html import escape
from importlib.resources import files
from string import Template

from ..cli.lines import authored, fields_of
from ..engine.values import as_text, preview_of
from ..lang.durations import format_duration
from ..lang.ir import JsonObject, Program
from ..standings import Table
from . import drawings
from .record import Record, output_of
from .reporting import facts_of, tables_of
from .visits import Visit

_OUTPUT_CHARACTERS = 4000
_STEPS_OPEN = 60


def page(record: Record, report: JsonObject) -> str:
    program = Program.model_validate(record.last.launch["program"])
    facts = facts_of(report).items()
    cause = f'<pre class="cause">{escape(report["error"])}</pre>' if "error" in report else ""
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        title=escape(f"{report['workflow']}: {record.id}"),
        facts="".join(f"<div><dt>{k}</dt><dd>{escape(value)}</dd></div>" for k, value in facts),
        cause=cause,
        graph=drawings.graph(program, record.visits, record.events),
        timeline=drawings.timeline(record.visits, record.events),
        span=escape(
            f"From {report['created_at'][:19].replace('T', ' ')} UTC, {report['duration']}"
        ),
        tables="".join(map(_table, tables_of(report))),
        count=f"{len(record.visits):,}",
        open="open" * (len(record.visits) <= _STEPS_OPEN),
        steps="".join(map(_step, record.visits)),
    )


def _table(table: Table) -> str:
    title, header, rows = table
    head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
    body = "".join(f"<tr>{''.join(f'<td>{escape(c)}</td>' for c in row)}</tr>" for row in rows)
    return f'<h2>{escape(title)}</h2><div class="wide"><table><tr>{head}</tr>{body}</table></div>'


def _step(visit: Visit) -> str:
    output = authored(preview_of(output_of(visit)))
    text = visit.error or "\n".join(f"{key}: {as_text(value)}" for key, value in output.items())
    if len(text) > _OUTPUT_CHARACTERS:
        text = f"{text[:_OUTPUT_CHARACTERS]}… (`iterion inspect --exec` has the rest)"
    notes = [visit.branch * (visit.branch != "main"), visit.status, format_duration(visit.seconds)]
    notes += [f"${cost:.4f}"] if (cost := visit.spent("cost_usd")) else []
    said = escape(" · ".join(filter(None, notes)))
    return (
        f'<li><details><summary><b>{escape(visit.node)}</b> <small class="{visit.status}">{said}'
        f"</small> {escape(visit.error[:100] or fields_of(output))}</summary>"
        f"<pre>{escape(visit.id)}\n{escape(text)}</pre></details></li>"
    )
