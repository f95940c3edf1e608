"""The scripts of a 0.2.0 study import this name first, so it tells their user to upgrade."""

from pathlib import Path

from mome.base.errors import exit_on_bad_input
from mome.study.version_stamp import require_current_version

with exit_on_bad_input():
    require_current_version(Path.cwd())
raise ImportError("mome.pipeline.job is now mome.study.job. Change the import.")
