"""Writes `results/report.html`, a page that needs no other file, no script and no network."""

import base64
from collections import Counter
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from mome.base.files import write_text
from mome.report import captions, findings
from mome.report.measures import column_of
from mome.report.parts import lacking
from mome.report.results import Results
from mome.report.write import tables_of


def write_page(path: Path, results: Results, figures: Path, digits: int) -> None:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    sentence, utilities = findings.cost(results)
    claims, *tables = tables_of(results)
    drawn = {name: figures / f"{name}.png" for name in captions.FIGURES}
    page = template.render(
        about=results.about,
        claims=[
            dict(zip((c.key for c in claims.columns), row, strict=True))
            for row in claims.texts(digits)[1:]
        ],
        claim_notes=claims.notes,
        counts=Counter(row[1] for row in claims.rows),
        lacking=lacking(results),
        answer=findings.answer(results),
        evidence=findings.evidence(results),
        cost=sentence,
        utilities=utilities,
        utility=column_of(results.utility).title,
        figures=[
            (name, *captions.FIGURES[name], base64.b64encode(file.read_bytes()).decode())
            for name, file in drawn.items()
            if file.is_file()
        ],
        tables=[
            (table, captions.TABLES[table.name], table.texts(digits))
            for table in tables
            if table.rows
        ],
    )
    write_text(path, page + "\n")
