"""Draws the figures, and writes the curves that `dvc plots` compares."""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.report.figures import write_figures
    from mome.report.plots import write_plots
    from mome.study.results import results_of

    results = results_of(job)
    write_figures(job.outputs["figures"], results)
    write_plots(job.outputs["plots"], results)


if __name__ == "__main__":
    run(main)
