import re


def flagged(output):
    path = directory(output.path) if output.is_folder else output.path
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
        message:
            "{params.command}"
        shell:
            "MOME_LOG={log:q} {params.command}"
