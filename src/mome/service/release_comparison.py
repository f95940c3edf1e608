"""A new release beside the last, on the same queries.

The last may know someone who has since asked, and depends on the study's past. So this is no stage:
its numbers go into the ledger, and never into `results/`.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.progress import log, quietly
from mome.datasets.manifest import with_role
from mome.service.kept_releases import SHORT, Archive
from mome.service.ledger import Ledger, ReleaseRecord
from mome.service.releases import change_of_test_people, latest_release
from mome.study.check import roles_of
from mome.study.study import Study

_TITLES = {"map": "mAP", "rank1": "Rank-1"}


def compare_with_last(study: Study) -> Json:
    """Run the present release and the newest other that is kept; the ledger keeps the result."""
    from mome.release.comparison import compare

    if (pair := _pair(study)) is None:
        raise InputError("there are not two releases to compare. `mome releases` lists those kept.")
    archive, (last, new) = Archive(study.root), pair
    with quietly():
        roles = roles_of(study, study.settings.split.seeds[0])
    seen = set(archive.seen([*last[0].data, *new[0].data]))
    people, photos = {image.identity for image in seen}, {image.sha256 for image in seen}
    test = with_role(roles, "query", "gallery")
    fair = [
        i for i in test if i.role == "gallery" or not (i.identity in people or i.sha256 in photos)
    ]
    device = "cpu" if study.remote else study.device
    found = compare(last[1], new[1], study.image_root, fair, device)
    warnings = [change_of_test_people(study, roles, last[0])]
    if left_out := len(test) - len(fair):
        warnings.append(f"{left_out} queries are left out: a release trained on their people.")
    found["warnings"] += filter(None, warnings)
    result = {"with": last[0].digest, **found}
    with Ledger.editing(study.home) as ledger:
        if release := ledger.release(new[0].digest):
            release.comparison = result
    return result


def _pair(study: Study) -> tuple[tuple[ReleaseRecord, Path], tuple[ReleaseRecord, Path]] | None:
    archive, new = Archive(study.root), latest_release(study)
    kept = [
        (r, folder) for r in study.ledger.content.releases if (folder := archive.folder(r.digest))
    ]
    others, own = [one for one in kept if one[0] is not new], [one for one in kept if one[0] is new]
    return (others[-1], own[0]) if others and own else None


def show_comparison(study: Study) -> None:
    """At the end of a build. What goes wrong here takes nothing from the release."""
    new, recorded = latest_release(study), study.ledger.content.releases
    if not new or new is recorded[0] or new.comparison or study.settings.model.task != "reid":
        return
    if _pair(study) is None:
        log.info("This release is compared with no other: those before it have been purged.")
        return
    if study.remote:
        log.info("To compare this release with the last, run on a node: mome releases --compare")
        return
    try:
        print(*comparison_lines(new.digest, compare_with_last(study)), sep="\n", flush=True)
    except (InputError, OSError) as error:
        log.warning(f"This release is not compared with the last: {error}")


def comparison_lines(digest: str, found: Json) -> Iterator[str]:
    pair = f"Release {digest[:SHORT]} against {found['with'][:SHORT]}"
    if not found["queries"]:
        yield f"{pair}: no query is new to both and has a match. Raise split.test_fraction."
    else:
        yield f"{pair}, on the same {found['queries']} queries of {found['people']} people:"
        for key, title in _TITLES.items():
            own = found[key]
            change = f"{own['old']:5.1f} -> {own['new']:5.1f}, {own['change']:+.1f}"
            yield f"  {title:<7}{change} ({_reading(own['interval'])})"
    yield from (f"  {warning}" for warning in found["warnings"])


def _reading(interval: Sequence[float] | None) -> str:
    if interval is None:
        return "one person gives no interval"
    low, high = interval
    verdict = "better" if low > 0 else "worse" if high < 0 else "no clear change"
    return f"95% interval {low:+.1f} to {high:+.1f}: {verdict}"
