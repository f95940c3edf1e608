import re

for stage in study.stages:
    job = stage.template

    rule:
        name:
            job.stage
        input:
            lambda wildcards, stage=stage: study.inputs(stage, dict(wildcards.items())),
        output:
            [directory(out.path) if out.is_folder else out.path for out in job.outputs],
        wildcard_constraints:
            **{axis: "|".join(re.escape(str(v)) for v in values) for axis, values in job.item.items()},
        threads: job.meta.get("threads", 1)
        localrule: study.is_local(stage)
        resources:
            **study.resources(stage),
        params:
            command=job.command,
        message:
            "{params.command}"
        shell:
            "{params.command}"
