"""The command that shows a build while it runs."""

import json
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from mome.base.files import Json
from mome.cli.options import AsJson, errors_as_json

_SILENT_SECONDS = 60  # A job reports every few seconds, unless one step takes longer.


def status(
    evaluate: Annotated[
        bool, typer.Option("--evaluate", help="Also measure each job's newest checkpoint.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show each running job's step, loss and time left."""
    from mome.study.status import status as read_status

    with errors_as_json(as_json):
        rows = read_status(Path.cwd(), evaluate=evaluate)
    if as_json:
        print(json.dumps({"jobs": rows}, indent=2))
    elif not rows:
        print("No job of this study is running.")
    else:
        width = max(len(row["job"]) for row in rows)
        for row in rows:
            print(f"{row['job']:<{width}}  {_describe_progress(row)}")
            if evaluate and row["step"] is not None:
                print(f"{'':<{width}}  {_describe_evaluation(row['evaluation'])}")


def _describe_progress(row: Json) -> str:
    if row["step"] is None:
        return "not in a training loop: it is queued, loading or scoring"
    parts = [f"step {row['step']} of {row['total']}"]
    for name, loss in row["losses"].items():
        label = "loss" if len(row["losses"]) == 1 else f"{name} loss"
        parts.append(f"{label} {'not finite' if loss is None else format(loss, '.3f')}")
    if row["seconds_left"] is not None:
        parts.append(f"{timedelta(seconds=round(row['seconds_left']))} left")
    if row["seconds_since_update"] > _SILENT_SECONDS:
        parts.append(f"last reported {timedelta(seconds=row['seconds_since_update'])} ago")
    return f"{', '.join(parts)}, on {row['host']}"


def _describe_evaluation(result: Json) -> str:
    if "unavailable" in result:
        return f"not evaluated: {result['unavailable']}"
    labels = {"map": "mAP", "rank1": "rank-1", "accuracy": "accuracy"}
    values = ", ".join(
        f"{label} {result[key]:.1f}" for key, label in labels.items() if key in result
    )
    return f"{values} on the {result['on']} set, at step {result['step']}"
