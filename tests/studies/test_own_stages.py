"""A user's own stages, under both engines."""

import json
import re
from pathlib import Path

import pytest

from inprocess import build
from mome.base.errors import CheckFailed
from workspace import Workspace

PAGE = (Path(__file__).parents[2] / "docs/reference/contributing.md").read_text()
STAGES = """
vars: [{greeting: hello}]
stages:
  words:
    matrix: {word: [north, south]}
    cmd: python stages/words.py --word ${item.word}
    deps: [results/digests/words.json]
    outs: ["results/words/${item.word}.json"]
  plain:
    foreach: {first: {times: 1}, second: {times: 2}}
    do:
      cmd: python tools/plain.py ${key} ${item.times} ${greeting} > own/${key}.txt
      deps: [tools/plain.py, results/words/north.json]
      params: [mine.mark]
      outs: ["own/${key}.txt"]
  still:
    cmd: cp own/first.txt own/still.txt
    deps: [own/first.txt]
    outs: [own/still.txt]
"""
WORDS = """
import json
from mome.study.job import run

def main(job):
    from helpers.shout import shout
    job.outputs["words"].write_text(json.dumps([shout(job.spec.item["word"])]))

if __name__ == "__main__":
    run(main)
"""
PLAIN = """
import sys
from ruamel.yaml import YAML

print(sys.argv[1], file=open("ran.txt", "a"))
print(sys.argv[3] * int(sys.argv[2]), YAML().load(open("params.yaml"))["mine"]["mark"])
"""


def test_matrix_foreach_vars_frozen_plain_scripts_and_a_section_of_params(small, engine, cli):
    root = small.root
    (root / "own").mkdir()
    small.add_stages(STAGES, stages__words=WORDS, tools__plain=PLAIN)
    (root / "stages/helpers").mkdir()
    (root / "stages/helpers/shout.py").write_text(
        "from .mark import MARK\nshout = lambda w: w + MARK\n"
    )
    (root / "stages/helpers/mark.py").write_text("MARK = '!'\n")
    small.set("mine.mark=a")

    def rebuilt(by=engine):
        (root / "ran.txt").write_text("")
        before = small.logged(" started\n")
        small.run(by, "repro" if by == "dvc" else "-j2")
        managed = {name for name in small.logged(" started\n") - before if name.startswith("words")}
        return managed | set((root / "ran.txt").read_text().split())

    assert rebuilt() == {"words@north", "words@south", "first", "second"}
    assert json.loads((root / "results/words/south.json").read_text()) == ["south!"]
    assert (root / "own/second.txt").read_text() == "hellohello a\n"
    assert rebuilt("snakemake") == set(), "whichever engine built it"

    graph = root / "dvc.yaml"
    graph.write_text(graph.read_text().replace("cmd: cp own", "frozen: true\n    cmd: cp own"))
    small.set("mine.mark=b")
    assert cli("upgrade", cwd=root)[0] == cli("research", "--off")[0] == 0
    assert rebuilt() == {"first", "second"}
    assert [(root / f"own/{n}.txt").read_text() for n in ("first", "still")] == [
        "hello b\n",
        "hello a\n",
    ]

    (root / "stages/helpers/mark.py").write_text("MARK = '?!'\n")
    assert rebuilt() == {"words@north", "words@south", "first", "second"}
    assert cli("purge", "--yes")[0] == 0
    assert (root / "own/second.txt").exists(), "it read nothing of the study's"
    small.set("mien.mark=c")
    assert "mien is not a setting" in cli("check")[2]


def test_the_stage_on_the_contributors_page(small, engine):
    script = re.search(r"`stages/census.py`:\n\n```python\n(.*?)```", PAGE, re.DOTALL)[1]
    block = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
    small.add_stages(f"stages:\n{block}", stages__census=script)
    small.run(engine, "repro" if engine == "dvc" else "-j2")
    rows = (small.root / "results/split/42/retain.csv").read_text().count("\n") - 1
    assert json.loads((small.root / "results/census/42.json").read_text()) == {"images": rows}


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("importlib.import_module('mome.report.table')", CheckFailed, "mome/report/__init__.py"),
        ("importlib.import_module('mome.study.plan')", CheckFailed, "mome/study/plan.py"),
        ("importlib.import_module('mome.engine.graph')", CheckFailed, "mome/engine/graph.py"),
        ("runpy.run_path('tools/hidden.py')", CheckFailed, "tools/hidden.py"),
        ("open('data/request.csv').close()", AssertionError, "request.csv.*does not declare"),
    ],
)
def test_a_job_that_reaches_outside_its_key_fails(own, line, error, message):
    Workspace(own, None).add_stages(
        "stages: {sly: {cmd: python stages/sly.py, outs: [results/sly.txt]}}",
        stages__sly="import importlib, runpy\nfrom mome.study.job import run\n\n"
        f"def main(job):\n    {line}\n    job.outputs['sly'].touch()\n",
        tools__hidden="",
    )
    with pytest.raises(error, match=message):
        build(own)


def test_generated_code_under_a_files_name_is_no_module(own):
    Workspace(own, None).add_stages(
        "stages: {made: {cmd: python stages/made.py, outs: [results/made.txt]}}",
        stages__made="def main(job):\n"
        "    exec(compile('job.outputs[0].touch()', '<generated>.py', 'exec'))\n"
        "from mome.study.job import run\n",
    )
    assert build(own) == ["made"]
