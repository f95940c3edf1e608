"""Keeping a job from storing or publishing its work, once what it read has changed under it."""

from contextlib import suppress

from mome.base.errors import CheckFailed
from mome.base.files import digest_file
from mome.config.data import Split
from mome.config.params import load_settings
from mome.engine.running import publish_lock
from mome.engine.spec import JobSpec
from mome.engine.store import StoreEntry
from mome.service.chain import require_clean_chain
from mome.service.forgetting import require_honoured
from mome.study.study import Study


class InputGuard:
    """Made as a job starts."""

    def __init__(self, study: Study, job: JobSpec) -> None:
        self._study, self._job = study, job
        self._inputs, self._request = study.input_digests(job), self._asked(study.settings.split)

    def _asked(self, split: Split) -> list[object]:
        file = self._study.path(split.request or "")
        return [split.request, split.column, split.absent, file.is_file() and digest_file(file)]

    def require_same_inputs(self) -> None:
        with suppress(FileNotFoundError):
            if self._study.input_digests(self._job) == self._inputs:
                return
        raise CheckFailed(f"the inputs of {self._job.name} changed while it ran. Build again.")

    def publish(self, entry: StoreEntry) -> None:
        """What is refused here stays in the store, for a later build that it is right for."""
        root = self._study.root
        with publish_lock(self._study.home):
            if self._asked(load_settings(root / "params.yaml").split) != self._request:
                raise CheckFailed(f"the request changed while {self._job.name} ran. Build again.")
            self.require_same_inputs()
            if self._job.stage == "release":
                require_honoured(now := Study(root), entry.paths[0])
                require_clean_chain(now)
            entry.restore(root)
