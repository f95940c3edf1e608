"""Train a plain retrain: the Retrain row, its matched twin, or one of the attacks' references."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.datasets.pack import Pack
    from mome.train.run import Setup, matched_recipe, plain_run

    setup = Setup(job.settings.model, job.settings.train, job.runtime, job.inputs["pretrained"])
    retain, recipe = Pack.open(job.inputs["retain.pack"]), job.settings.references.recipe
    if job.spec.meta.get("variant") == "matched":
        recipe = matched_recipe(recipe, job.settings.core.recipe)
    plain_run(retain, setup, recipe, job.seed).train().save(job.outputs[0])


if __name__ == "__main__":
    run(main)
