"""This is the policy of a study with a request, a ledger, or a release as its initial weights."""

from functools import cached_property
from pathlib import Path

from mome.base.errors import CheckFailed, InputError, Problems, format_list
from mome.base.files import Json
from mome.base.layout import RELEASE
from mome.base.progress import warn
from mome.datasets.exposure import saw_forgotten
from mome.datasets.manifest import read_list
from mome.datasets.scan import ScanResult
from mome.engine.spec import JobSpec
from mome.service.ambiguities import find_ambiguities
from mome.service.chain import check_chain, require_certified, require_clean_chain
from mome.service.forgetting import forgetting_of, ledger_of, request_of, summarise
from mome.service.ledger import Ledger
from mome.service.recording import record_release
from mome.service.release_comparison import show_comparison, warn_of_changed_test_set
from mome.study.policy import Forgetting, draws_at_random
from mome.study.study import Study


class LedgerPolicy:
    """This implements `DeletionPolicy`, where each method is described."""

    def __init__(self, study: Study) -> None:
        self._study = study

    @cached_property
    def _ledger(self) -> Ledger:
        return ledger_of(self._study)

    @property
    def purged(self) -> Ledger:
        if not self._study.read_only:  # a scan that may write could generate their images again
            self._refuse_purged_draw()
        return self._ledger

    def exclusions(self) -> Forgetting:
        return forgetting_of(self._study, self._ledger)

    def check_initial_release(self, folder: Path) -> None:
        require_certified(self._study, folder)

    def check_build(self, scan: ScanResult | None) -> Json | None:
        study, ledger = self._study, self._ledger
        self._refuse_purged_draw()
        request_of(study)
        if scan is None or (scan.problems and not scan.images):
            return None  # every name in the request would be one more problem
        self._refuse_ambiguities(scan)
        if scan.problems:
            return None  # a split of half-read data would only add false alarms
        check_chain(study)
        summary = summarise(study, ledger)
        if summary["copies"]:
            warn(
                "These images are filed under someone who stays, but they are copies of forgotten "
                "photos or crops that overlap them, so they are left out: "
                + format_list(summary["copies"], 20),
                "copies-left-out",
            )
        if paths := [image.path for image in scan.purged]:
            warn(
                f"{len(paths)} purged photos are still on disk, and are left out: "
                f"{format_list(paths)}. `mome purge --sources` removes them.",
                "purged-photos-on-disk",
            )
        warn_of_changed_test_set(study, ledger)
        return None if study.forgetting.named is None else summary

    def check_job(self, job: JobSpec, release: Path | None = None) -> None:
        study = self._study
        if release is None:
            self._refuse_new_requests(job)
            self._require_forget_set(job)
            return
        retained = read_list(study.retain_list)
        if exposure := saw_forgotten([retained], study.forgetting.covers):
            raise CheckFailed(
                f"Core trained on {len(exposure.images)} images of people who have since asked to "
                "be forgotten, so nothing is released. Build again, from the split.",
                "release-saw-forgotten",
            )
        require_clean_chain(study)
        self._refuse_ambiguities(study.survey)

    def record(self, *, compare: bool = False) -> None:
        (show_comparison if compare else record_release)(self._study)
        self._ledger = ledger_of(self._study)

    def _refuse_ambiguities(self, scan: ScanResult) -> None:
        named, photos = self._study.forgetting.named or (), self._study.forgetting.photos
        if named or photos or self._ledger.entries:
            images = [*scan.images, *scan.purged]
            if problems := find_ambiguities(self._study, images, named, photos, save_hashes=True):
                raise Problems(problems)

    def _refuse_new_requests(self, job: JobSpec) -> None:
        """Stop a job if a request has been recorded since its process first read the ledger."""
        before, now = self._ledger.content, ledger_of(self._study).content
        if now.people.keys() - before.people.keys() or now.photos.keys() - before.photos.keys():
            raise CheckFailed(
                f"a request was recorded while {job.name} ran. Build again.", "request-changed"
            )

    def _refuse_purged_draw(self) -> None:
        if any(person.drawn for person in self._ledger.people.values()):
            raise InputError(
                "this study has been purged of the people that it drew at random, and will not "
                "read their images again. `mome verify` still works. To build again, make a new "
                "study.",
                "purged-draw",
            )

    def _require_forget_set(self, job: JobSpec) -> None:
        """Refuse a job that reads the forgotten people's data, if the study has none."""
        study, purged = self._study, any(person.purged for person in self._ledger.people.values())
        if not (job.needs_forgotten and study.graph.reads_sensitive(job)):
            return
        # Most jobs have no need to scan the data, so the split's own file is asked first.
        roles = study.roles_list
        has_forget_set = draws_at_random(study.settings) or (
            roles.is_file() and b",forget\n" in roles.read_bytes()
        )
        if not purged and (has_forget_set or not study.settings.research):
            return
        self._refuse_purged_draw()
        if study.forgetting.named is not None and not study.forgetting.barred.identities:
            why = "which has been purged" if purged else "and no whole person has asked"
            raise InputError(
                f"{job.name} reads the forgotten people's data, {why}. Build "
                f"{RELEASE}/, or turn such stages off with `mome research --off`.",
                "no-forget-set",
            )
