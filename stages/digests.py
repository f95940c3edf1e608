"""Checks the study, and tells DVC of changes to the code, the data and the machine."""

from pathlib import Path

from mome.study.engines import write_digests

if __name__ == "__main__":
    write_digests(Path(__file__).absolute().parent.parent)
