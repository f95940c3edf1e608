"""A job may not store or publish its work if what it read has changed in the meantime."""

from contextlib import suppress
from pathlib import Path

from mome.base.errors import CheckFailed
from mome.base.files import digest_file
from mome.base.layout import INITIAL_WEIGHTS
from mome.config.data import Split
from mome.config.params import load_settings
from mome.datasets.manifest import digest_of_list_file
from mome.engine.running import publish_lock
from mome.engine.spec import JobSpec
from mome.engine.store import StoreEntry
from mome.study.provenance import data_behind
from mome.study.pushing import refuse_pushing_trained_weights
from mome.study.study import Study


class InputGuard:
    """This detects inputs that change while a job runs. It is made as the job starts."""

    def __init__(self, study: Study, job: JobSpec) -> None:
        self._study, self._job = study, job
        self._inputs = study.input_digests(job)
        self._request = self._state_of_request(study.settings.split)

    def _state_of_request(self, split: Split) -> list[object]:
        file = self._study.path(split.request or "")
        return [split.request, split.column, split.absent, file.is_file() and digest_file(file)]

    def require_same_inputs(self) -> None:
        with suppress(FileNotFoundError):
            if self._study.input_digests(self._job) == self._inputs:
                return
        raise CheckFailed(
            f"the inputs of {self._job.name} changed while it ran. Build again.", "inputs-changed"
        )

    def publish(self, entry: StoreEntry) -> None:
        """Copy the outputs to `results/`. Refused ones stay in the store, for a later build."""
        root, job = self._study.root, self._job
        with publish_lock(self._study.home):
            if self._state_of_request(load_settings(root / "params.yaml").split) != self._request:
                raise CheckFailed(
                    f"the request changed while {job.name} ran. Build again.", "request-changed"
                )
            self.require_same_inputs()
            self._study.policy.check_job(job)
            if "pretrained" in job.sources:
                refuse_pushing_trained_weights(self._study, entry.paths[0])
            if job.ships:
                study_now = Study(root)
                _require_retained_data(study_now, entry.paths[0])
                study_now.policy.check_job(job, entry.paths[0])
            entry.restore(root)


def _require_retained_data(study: Study, release: Path) -> None:
    """Refuse a release unless it added today's retain set, and no more, to its initial weights."""
    retained = digest_of_list_file(study.retain_list)
    data = set(data_behind(release) or ())
    initial = data_behind(study.root / INITIAL_WEIGHTS) or ()
    if retained not in data or not data <= {retained, *initial}:
        raise CheckFailed(
            "Core or a teacher trained on other images than those in retain.csv, so nothing is "
            "released. Build again, from the split.",
            "release-saw-other-images",
        )
