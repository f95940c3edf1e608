"""The input of a dataset reader. `config.data.FORMATS` names the reader of each format."""

from dataclasses import dataclass, field
from pathlib import Path

from mome.base.digest_cache import DigestCache
from mome.base.files import expand_home
from mome.config.data import Data


@dataclass(frozen=True)
class Source:
    root: Path  # the folder that the images' paths are relative to
    data: Data
    cache: DigestCache
    study: Path
    problems: list[str] = field(default_factory=list)  # A reader adds bad rows here, and goes on.

    @property
    def named(self) -> Path:
        """The folder or file that `data.root` names."""
        return self.study / expand_home(self.data.root)
