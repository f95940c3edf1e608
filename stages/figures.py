"""Draw the figures, and write the curves that `dvc plots` compares."""

from mome.study.runner import Job, run


def main(job: Job) -> None:
    from mome.report.figures import write_figures
    from mome.report.plots import write_plots
    from mome.study.results import results_of

    (results, _), (figures, plots) = results_of(job), job.outputs
    write_figures(figures, results)
    write_plots(plots, results)


if __name__ == "__main__":
    run(main)
