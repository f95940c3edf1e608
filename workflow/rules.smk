import re

from mome.base.layout import TABLES
from mome.report import captions

# What `snakemake --report` includes, by the output's name: the category, the caption and the files.
REPORTED = {
    "report.html": ("Summary", "page_caption.rst", None),
    "figures": ("Figures", "figure_caption.rst", "{name}.png"),
    "tables": ("Tables", "table_caption.rst", "{name}.csv"),
}
config["captions"] = {
    "tables": captions.TABLES,
    "figures": {name: f"{title}. {text}" for name, (title, text) in captions.FIGURES.items()},
}


report: "report.rst"


def flagged(output):
    path = directory(output.path) if output.is_folder else output.path
    if reported := REPORTED.get(output.path.removeprefix("results/")):
        category, caption, pattern = reported
        labels = {"name": "{name}" if pattern else "report"}
        path = report(path, caption, category, labels=labels, patterns=[pattern] if pattern else [])
    return update(path) if output.persists else path


for stage in study.stages:
    job = stage.template

    rule:
        name:
            job.stage
        input:
            lambda wildcards, stage=stage: study.inputs(stage, dict(wildcards.items())),
        output:
            [flagged(out) for out in job.outputs],
        log:
            study.log(stage),
        wildcard_constraints:
            **{axis: "|".join(re.escape(str(v)) for v in values) for axis, values in job.item.items()},
        threads: job.meta.get("threads", 1)
        localrule: study.is_local(stage)
        resources:
            **study.resources(stage),
        params:
            command=lambda wildcards, stage=stage: study.command(stage, dict(wildcards.items())),
            shell=lambda wildcards, stage=stage: study.shell_command(stage, dict(wildcards.items())),
        message:
            "{params.command}"
        shell:
            "MOME_LOG={log:q} {params.shell}"


# A rule that is named like a file among the tables builds their whole folder.
for target in study.aliases_of_tables:

    rule:
        name:
            target
        localrule: True
        input:
            TABLES,
