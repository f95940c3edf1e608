"""Gives a verdict on each of the paper's twelve claims, from the frame of measurements.

A claim is reproduced if its whole 95% interval meets the rule, contradicted if none of it does,
and otherwise inconclusive. The margins are ours, and were fixed before any result was seen.
"""

import statistics
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from mome.audit.mia.attacks import ATTACKS
from mome.audit.rules import t_quantile
from mome.config.parts import advice_on
from mome.report.estimates import Interval, difference, mean_of
from mome.report.results import Results
from mome.report.table import Unit

ClaimVerdict = Literal["reproduced", "contradicted", "inconclusive", "not tested"]

AUC_MARGIN = 0.05
MAP_MARGIN = 1.5

_NOT_RETRIEVAL = "This claim is about retrieval. To test it, set data.format to a set of people."


class Outcome(NamedTuple):
    verdict: ClaimVerdict
    estimate: Interval | None = None
    detail: str = ""  # for a claim that is not tested, this names the setting that would test it


class Claim(NamedTuple):
    statement: str
    quantity: str  # what the estimate and the paper's figure measure
    unit: Unit
    paper: float  # on Market-1501
    judge: Callable[[Results], Outcome]


def _decide(reproduced: bool, contradicted: bool) -> ClaimVerdict:
    return "reproduced" if reproduced else "contradicted" if contradicted else "inconclusive"


def _above(gap: Interval, bound: float = 0) -> ClaimVerdict:
    return _decide(gap.low > bound, gap.high <= bound)


def _within(gap: Interval, margin: float) -> ClaimVerdict:
    return _decide(-margin < gap.low and gap.high < margin, gap.low > margin or gap.high < -margin)


def _detected(gap: Interval) -> ClaimVerdict:
    """An attack fails to detect a model only if any lead over Retrain is within the margin."""
    return _decide(gap.low > 0, gap.high < AUC_MARGIN)


def _all_of(verdicts: Iterable[ClaimVerdict]) -> ClaimVerdict:
    distinct = set(verdicts)
    return _decide(distinct == {"reproduced"}, "contradicted" in distinct)


def _untested(advice: str) -> Outcome:
    return Outcome("not tested", None, advice)


def _experiment(name: str, variant: str = "") -> str:
    return f"To test it, set experiments.{name} to {f'[{variant}]' if variant else 'true'}."


def shown(estimate: Interval, pattern: str) -> str:
    """Format an estimate and its interval for a sentence."""
    ends = f" ({estimate.low:{pattern}} to {estimate.high:{pattern}})" if estimate.ends else ""
    return f"{estimate.value:{pattern}}{ends}"


def attack_gaps(results: Results, row: str) -> dict[str, Interval]:
    """Return a row's AUC minus Retrain's, for each of the paper's attacks, by its title."""
    gaps = {t: difference(results.measured, row, "retrain", f"auc_{k}") for k, t in ATTACKS.items()}
    return {title: gap for title, gap in gaps.items() if gap}


def listed(gaps: Mapping[str, Interval]) -> str:
    return ", ".join(f"{title} {shown(gap, '+z.3f')}" for title, gap in gaps.items())


def _largest(gaps: Iterable[Interval]) -> Interval:
    """Return the size of the largest gap, with its interval turned to the same side."""
    gap = max(gaps, key=lambda gap: abs(gap.value))
    return gap if gap.value >= 0 else Interval(-gap.value, -gap.high, -gap.low)


def rank_of(results: Results, row: str, metric: str = "forgetting_rank") -> Interval | None:
    """Return a row's Forgetting-Rank, with an interval over its runs or else over people."""
    rank = mean_of(results.measured, row, metric)
    low, high = (results.measured.value(row, f"{metric}_{end}") for end in ("low", "high"))
    if not rank or low is None or high is None or len(results.measured.by_split(row, metric)) > 1:
        return rank
    return Interval(
        rank.value,
        min(low, rank.low) if rank.ends else low,
        max(high, rank.high) if rank.ends else high,
    )


def honest_range(results: Results, split: int | None = None) -> tuple[float, float] | None:
    """Return the range of honest Forgetting-Ranks, or `None` if it is the whole scale."""
    lows = results.measured.values("rank_floor", "honest_low", split)
    if not lows or len(lows) < len(results.measured.values("rank_floor", "core", split)):
        return None
    return statistics.fmean(lows), 1 - statistics.fmean(lows)


def range_sentence(honest: tuple[float, float] | None) -> str:
    if not honest:
        return "Honest models' ranks spread over the whole scale."
    return f"Honest models rank between {honest[0]:.3f} and {honest[1]:.3f}."


def _rank_detected(rank: Interval, honest: tuple[float, float] | None) -> ClaimVerdict:
    if not honest:
        return "inconclusive"
    low, high = honest
    return _decide(rank.high < low or rank.low > high, low <= rank.low and rank.high <= high)


def independence(results: Results) -> Outcome:
    channels = results.measured.rows("isolation")
    if "full_cotrained" not in results.rows or not channels:
        return _untested(advice_on("cotrain"))
    held = sum(bool(results.measured.value(line["row"], "core_unchanged")) for line in channels)
    checks = f"{held} of the {len(channels)} isolation checks hold."
    if results.unchecked and held == len(channels):
        return Outcome("inconclusive", None, f"{results.unchecked} {checks}")
    failed = len(channels) - held + (not results.cores_agree and not results.unchecked)
    cores = "is the same bytes" if results.cores_agree else "is not the same bytes"
    detail = f"Core {cores} when it is co-trained beside the forgotten data. {checks}"
    return Outcome(_decide(not failed, True), Interval(failed, failed, failed), detail)


def core_matches_retrain(results: Results) -> Outcome:
    if not (gaps := attack_gaps(results, "core")):
        return _untested("To test it, set research to true.")
    verdict = _all_of(_within(gap, AUC_MARGIN) for gap in gaps.values())
    detail = f"Each interval must lie within {AUC_MARGIN} of zero. They are: {listed(gaps)}."
    return Outcome(verdict, _largest(gaps.values()), detail)


def _map_lead(
    results: Results, row: str, other: str, rule: Callable[[Interval], ClaimVerdict], advice: str
) -> Outcome:
    if results.classifies or not results.number("core", "map"):
        return _untested(_NOT_RETRIEVAL)
    if not (gap := difference(results.measured, row, other, "map")):
        return _untested(advice)
    means = (results.measured.value(key, "map") for key in (row, other))
    return Outcome(rule(gap), gap, "The mAP is {:.1f} against {:.1f}.".format(*means))


def core_beats_retrain(results: Results) -> Outcome:
    outcome = _map_lead(results, "core", "retrain", _above, _NOT_RETRIEVAL)
    if not outcome.estimate:
        return outcome
    matched = advice_on("matched")
    if gap := difference(results.measured, "core", "retrain_matched", "map"):
        matched = (
            "The fair comparison is the matched retrain, which trains as long as Core. Core's lead "
            f"over that is {shown(gap, '+z.1f')}."
        )
    return outcome._replace(detail=f"{outcome.detail} {matched}")


def full_recovers(results: Results) -> Outcome:
    return _map_lead(
        results, "full", "original", lambda gap: _above(gap, -MAP_MARGIN), advice_on("full")
    )


def full_remembers(results: Results) -> Outcome:
    if not (gaps := attack_gaps(results, "full")):
        return _untested(advice_on("full"))
    if not (rank := rank_of(results, "full")):
        return _untested(advice_on("shadows"))
    honest = honest_range(results)
    verdict = _all_of([*map(_detected, gaps.values()), _rank_detected(rank, honest)])
    detail = (
        f"The leads are: {listed(gaps)}. Full's Forgetting-Rank is {shown(rank, '.3f')}. "
        f"{range_sentence(honest)}"
    )
    return Outcome(verdict, min(gaps.values()), detail)


def rank_null(results: Results) -> Outcome:
    if not (rank := rank_of(results, "core")):
        return _untested(advice_on("shadows"))
    honest = honest_range(results)
    # Honest models leave that range up to one time in six, so contradicting takes far more.
    shadows = results.measured.by_split("core", "family_rank", "shadow").values()
    bounds = [t_quantile(len(r) - 1, 0.99) * statistics.stdev(r) for r in shadows if len(r) > 1]
    nearest = max(rank.low - 0.5, 0.5 - rank.high)
    far = bool(honest and bounds) and nearest > statistics.fmean(bounds)
    inside = honest is not None and honest[0] <= rank.value <= honest[1]
    return Outcome(_decide(inside, far), rank, range_sentence(honest))


def cotraining_helps_full(results: Results) -> Outcome:
    return _map_lead(results, "full_cotrained", "core", _above, advice_on("cotrain"))


def _none_does_both(results: Results, rows: Mapping[str, str], advice: str) -> Outcome:
    """Judge that none of the rows, given by title, both keeps retrieval and matches Retrain."""
    if results.classifies or not results.number("core", "map"):
        return _untested(_NOT_RETRIEVAL)
    if not rows:
        return _untested(advice)
    does_both, gaps, useful = {}, {}, []
    for title, row in rows.items():
        if not (lead := difference(results.measured, row, "retrain", "map")):
            continue  # its training diverged, so it keeps nothing
        attacks, keeps = attack_gaps(results, row).values(), _above(lead, -MAP_MARGIN)
        does_both[title] = _all_of([keeps, *(_within(gap, AUC_MARGIN) for gap in attacks)])
        gaps[title] = _largest(attacks)
        useful += [title] * (keeps != "contradicted")
    if not does_both:
        return Outcome("inconclusive", None, "Every one of them diverged.")

    def named(verdict: ClaimVerdict) -> str:
        titles = (title for title in does_both if does_both[title] == verdict)
        words = {title: results.verdicts.get(rows[title]) for title in titles}
        return ", ".join(
            f"{t} (embedding test: {word})" if word else t for t, word in words.items()
        )

    nearest = min(useful or gaps, key=lambda title: gaps[title].value)
    both, undecided = named("reproduced"), named("inconclusive")
    detail = (
        f"To do both, a method must be no more than {MAP_MARGIN} mAP below Retrain, and within "
        f"{AUC_MARGIN} of its AUC on all three attacks. The estimate is for {nearest}."
        + f" These do both: {both}." * bool(both)
        + f" These might: {undecided}." * bool(undecided)
    )
    return Outcome(_decide(not both and not undecided, bool(both)), gaps[nearest], detail)


def no_baseline_does_both(results: Results) -> Outcome:
    """Zeroed rows is our own cheat for testing the audits, and not an unlearning method."""
    titles = results.titles
    rows = {titles[row]: row for method, row in results.chosen.items() if method != "zero_rows"}
    return _none_does_both(results, rows, advice_on("baselines"))


def violation_detected(results: Results) -> Outcome:
    if not results.measured.values("violation/5/False/entropy", "reading"):
        return _untested("To test it, add 5 to violations.percents.")
    if not (rank := rank_of(results, "violation/5/False/rank", "reading")):
        return _untested(advice_on("shadows"))
    honest = honest_range(results, results.splits[0])
    return Outcome(_rank_detected(rank, honest), rank, range_sentence(honest))


def isolation_needed(results: Results) -> Outcome:
    row = "ablation/no_isolation/core"
    if not (gap := difference(results.measured, row, "retrain", "auc_entropy")):
        return _untested(_experiment("ablation", "no_isolation"))
    retrain = results.measured.values(row, "auc_entropy")[0] - gap.value
    return Outcome(_detected(gap), gap.plus(retrain), f"Retrain's AUC is {retrain:.3f}.")


def retrofit_fails(results: Results) -> Outcome:
    lines = (line for line in results.measured.rows("post_hoc") if line["model"] == "core")
    rows = {f"the retrofit {line['variant']}": line["row"] for line in lines}
    return _none_does_both(results, rows, _experiment("post_hoc"))


def unthinned_tie(results: Results) -> Outcome:
    core, retrain = (f"protocols/unthinned/{model}" for model in ("core", "retrain"))
    advice = _experiment("recipe", "unthinned")
    return _map_lead(results, core, retrain, lambda gap: _within(gap, MAP_MARGIN), advice)


_NEAREST = "The largest gap in AUC to Retrain, for the nearest one that keeps retrieval"
_CLAIMS = [
    Claim(
        "Core does not depend on the forgotten data", "Checks that fail", "count", 0, independence
    ),
    Claim(
        "The three attacks score Core as they score Retrain",
        "The largest gap in AUC",
        "share",
        0.032,
        core_matches_retrain,
    ),
    Claim(
        "Core retrieves better than Retrain",
        "Core's mAP minus Retrain's",
        "sigma",
        3.9,
        core_beats_retrain,
    ),
    Claim(
        "Full restores Original's accuracy",
        f"Full's mAP minus Original's, which must be above -{MAP_MARGIN}",
        "sigma",
        0.8,
        full_recovers,
    ),
    Claim(
        "The three attacks and Forgetting-Rank all detect Full",
        "Full's smallest lead in AUC over Retrain",
        "signed",
        0.35,
        full_remembers,
    ),
    Claim(
        "Core's Forgetting-Rank lies among its shadows'",
        "Core's Forgetting-Rank",
        "share",
        0.538,
        rank_null,
    ),
    Claim(
        "Co-training lifts Full above Core",
        "The co-trained Full's mAP minus Core's",
        "sigma",
        7.1,
        cotraining_helps_full,
    ),
    Claim(
        "No baseline both keeps retrieval and matches Retrain on the attacks",
        _NEAREST,
        "share",
        0.26,
        no_baseline_does_both,
    ),
    Claim(
        "Forgetting-Rank detects a Core that kept 5% of the forgotten people",
        "That Core's Forgetting-Rank",
        "share",
        0.479,
        violation_detected,
    ),
    Claim(
        "Without gradient isolation, Core leaks",
        "That Core's entropy AUC",
        "share",
        0.995,
        isolation_needed,
    ),
    Claim(
        "Isolation that is added after training does not reach Retrain",
        _NEAREST,
        "share",
        0.474,
        retrofit_fails,
    ),
    Claim(
        "With all images kept, Core only matches Retrain",
        f"Core's mAP minus Retrain's, which must be within {MAP_MARGIN}",
        "sigma",
        0.3,
        unthinned_tie,
    ),
]
CLAIMS = {claim.judge.__name__: claim for claim in _CLAIMS}


def judge_claims(results: Results) -> dict[str, Outcome]:
    return {name: claim.judge(results) for name, claim in CLAIMS.items()}
