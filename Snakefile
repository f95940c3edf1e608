# The graph is defined in dvc.yaml. workflow/rules.smk makes one rule for each of its stages.

from pathlib import Path

from snakemake.utils import min_version

from mome.study.engines import GPU_SLOTS, SnakemakeStudy

min_version("9.0")

study = SnakemakeStudy(
    Path.cwd(),
    scheduling=workflow.is_main_process,
    planning=workflow.output_settings.dryrun,
    remote=bool(config.get("cluster")),  # The profile sets this, as the executor is not known yet.
    workflow=workflow,
)

if study.gpus and not workflow.remote_exec and GPU_SLOTS not in workflow.global_resources:
    workflow.register_resource(GPU_SLOTS, study.gpus)


rule all:
    """Build every stage."""
    default_target: True
    input:
        study.targets,


include: "workflow/rules.smk"


onsuccess:
    study.remove_markers()
    study.show_results()
