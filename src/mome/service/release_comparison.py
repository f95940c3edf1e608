"""This module compares a new release with the one before it, on the same queries.

The earlier release may know someone who has since asked to be forgotten, and it depends on the
study's past. The comparison is therefore not a stage: it goes into the ledger, not `results/`.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.progress import log, quietly, warn
from mome.datasets.manifest import ImageRecord, identities_of, with_role
from mome.service.forgetting import ledger_of
from mome.service.kept_releases import LATEST, SHORT, Archive, identify_release
from mome.service.ledger import Ledger
from mome.service.ledger_file import ReleaseRecord
from mome.study.check import roles_of
from mome.study.study import Study

_TITLES = {"map": "mAP", "rank1": "Rank-1"}


def compare_with_last(study: Study) -> Json:
    """Evaluate the current release and the newest other kept one, and save the result."""
    from mome.release.comparison import compare

    ledger, archive = ledger_of(study), Archive(study.root)
    if (pair := _releases_to_compare(study, ledger)) is None:
        raise InputError(
            "there are not two releases to compare. `mome releases` lists those that are kept.",
            "nothing-to-compare",
        )
    (last, last_folder), (new, new_folder) = pair
    with quietly():
        roles = roles_of(study, study.settings.split.seeds[0])
    seen = set(archive.seen([*last.data, *new.data]))
    people, photos = {image.identity for image in seen}, {image.sha256 for image in seen}
    test = with_role(roles, "query", "gallery")
    fair = [
        i for i in test if i.role == "gallery" or not (i.identity in people or i.sha256 in photos)
    ]
    device = "cpu" if study.remote else study.device
    measured = compare(last_folder, new_folder, study.image_root, fair, device)
    warnings = [*measured["warnings"], _change_of_test_set(ledger, roles, last)]
    if left_out := len(test) - len(fair):
        warnings.append(f"{left_out} queries are left out: a release trained on their people.")
    result = {"with": last.digest, **measured, "warnings": list(filter(None, warnings))}
    with Ledger.editing(study.home) as ledger:
        if release := ledger.release(new.digest):
            release.comparison = result
    return result


def _latest_release(study: Study, ledger: Ledger) -> ReleaseRecord | None:
    """Return the ledger's record of `results/release` or, if that is gone, its last record."""
    if latest := identify_release(study.root / LATEST):
        return ledger.release(latest.digest)
    return next(reversed(ledger.content.releases), None)


def _releases_to_compare(study: Study, ledger: Ledger) -> list[tuple[ReleaseRecord, Path]] | None:
    """Return the newest other kept release and then the current one, each with its folder."""
    archive, new = Archive(study.root), _latest_release(study, ledger)
    current_last = sorted(ledger.content.releases, key=lambda release: release is new)
    kept = [(r, folder) for r in current_last if (folder := archive.folder(r.digest))]
    return kept[-2:] if len(kept) > 1 and kept[-1][0] is new else None


def warn_of_changed_test_set(study: Study, ledger: Ledger) -> None:
    if latest := _latest_release(study, ledger):
        roles = roles_of(study, study.settings.split.seeds[0])
        if change := _change_of_test_set(ledger, roles, latest):
            warn(change, "test-set-changed")


def _change_of_test_set(
    ledger: Ledger, roles: Sequence[ImageRecord], since: ReleaseRecord
) -> str | None:
    """Return a warning if the release was measured on other people than these queries show."""
    now = set(ledger.short_hashes(identities_of(with_role(roles, "query"))))
    if since.tested is None or (before := set(since.tested)) == now:
        return None
    return (
        f"The test people have changed since release {since.digest[:SHORT]} was measured: "
        f"{len(now - before)} joined, {len(before - now)} left and {len(before & now)} stayed. "
        "The two builds' tables are not comparable; `mome releases` compares on the same queries."
    )


def show_comparison(study: Study) -> None:
    """Print the comparison at the end of a build. A failure here does not affect the release."""
    ledger = ledger_of(study)
    new, recorded = _latest_release(study, ledger), ledger.content.releases
    if not new or new is recorded[0] or new.comparison or study.settings.model.task != "reid":
        return
    if _releases_to_compare(study, ledger) is None:
        log.info("This release is compared with no other: those before it have been purged.")
    elif study.remote:
        log.info("To compare this release with the last, run on a node: mome releases --compare")
    else:
        try:
            print(*comparison_lines(new.digest, compare_with_last(study)), sep="\n", flush=True)
        except (InputError, OSError) as error:
            warn(f"This release is not compared with the last: {error}", "not-compared")


def comparison_lines(digest: str, comparison: Json) -> Iterator[str]:
    pair = f"Release {digest[:SHORT]} against {comparison['with'][:SHORT]}"
    if queries := comparison["queries"]:
        yield f"{pair}, on the same {queries} queries of {comparison['people']} people:"
        for key, title in _TITLES.items():
            metric = comparison[key]
            change = f"{metric['old']:5.1f} -> {metric['new']:5.1f}, {metric['change']:+.1f}"
            yield f"  {title:<7}{change} ({_describe_interval(metric['interval'])})"
    else:
        yield f"{pair}: no query is new to both and has a match. Raise split.test_fraction."
    yield from (f"  {warning}" for warning in comparison["warnings"])


def _describe_interval(interval: Sequence[float] | None) -> str:
    if interval is None:
        return "one person gives no interval"
    low, high = interval
    verdict = "better" if low > 0 else "worse" if high < 0 else "no clear change"
    return f"95% interval {low:+.1f} to {high:+.1f}: {verdict}"
