"""Draw the figures, and write the curves that `dvc plots` compares."""

from mome.pipeline.job import Job, run


def main(job: Job) -> None:
    from mome.pipeline.results import results_of
    from mome.report.figures import write_figures
    from mome.report.plots import write_plots

    (results, _), (figures, plots) = results_of(job), job.outputs
    write_figures(figures, results)
    write_plots(plots, results)


if __name__ == "__main__":
    run(main)
