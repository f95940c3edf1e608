"""Decides which of a study's jobs go through `cluster.store`, and who may read them there.

Only the jobs that compute with torch are shared. The others are quick, and leaving them out keeps
the photos and the lists of images inside the study.
"""

from contextlib import AbstractContextManager, nullcontext

from mome.base.errors import InputError
from mome.base.files import real_path
from mome.base.layout import INITIAL_WEIGHTS
from mome.engine.shared_store import SharedStore
from mome.engine.spec import JobSpec
from mome.engine.store import StoreEntry
from mome.study.study import Study


def shared_store_of(study: Study) -> SharedStore | None:
    if (setting := study.settings.cluster.store) is None:
        return None
    root = real_path(study.path(setting))
    if root.is_relative_to(study.home) or study.home.is_relative_to(root):
        raise InputError(
            f"cluster.store: {root} overlaps the study. Name another folder, such as ../store.",
            "store-overlaps-study",
        )
    return SharedStore(root)


def sharing(study: Study, job: JobSpec, entry: StoreEntry) -> AbstractContextManager[None]:
    """Take the job's entry from the shared store before the block, or put it there afterwards."""
    if "device" not in job.params or not (store := shared_store_of(study)):
        return nullcontext()
    return store.sharing(study.home, entry, store.entry(entry, sensitive=_is_sensitive(study, job)))


def share_finished_jobs(study: Study) -> None:
    """Check the shared store, and give it the jobs that the study finished before it had one."""
    if not (store := shared_store_of(study)):
        return
    store.join(study.home)
    for job in study.graph.jobs():
        if "device" in job.params and not job.frozen and study.is_current(job):
            on_disk = study.output_digests(job)
            entry = next(entry for entry in study.entries(job) if entry.digests() == on_disk)
            shared = store.entry(entry, sensitive=_is_sensitive(study, job))
            known = shared.folder.exists() and study.home in store.users(shared.folder)
            if not known and entry.is_intact():
                with store.sharing(study.home, entry, shared):
                    pass


def _is_sensitive(study: Study, job: JobSpec) -> bool:
    """Initial weights that mome trained may know forgotten people, and so may every model."""
    if study.data_behind(study.root / INITIAL_WEIGHTS):
        return True
    return not all(out.pushed and out.kind in ("retained", "aggregate") for out in job.outputs)
