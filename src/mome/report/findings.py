"""Answers "Did Core forget?" in sentences, from the proof and from the audits.

The proof gives the answer. The audits check the software, and only the embedding test, where it is
exact, can add a caution.
"""

from dataclasses import dataclass
from typing import Literal

from mome.audit.rules import LEVEL, NOTHING_FOUND, REMEMBERS
from mome.config.parts import advice_on
from mome.report import claims
from mome.report.estimates import Interval, difference
from mome.report.measures import column_of
from mome.report.parts import lacking
from mome.report.results import Results

Status = Literal["clean", "alarm", "unknown", "info"]


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Status
    headline: str
    detail: str


def proof(results: Results) -> Finding:
    subject, outcome = "The proof", claims.independence(results)
    replay = (
        "Anyone who has the retained images can train Core again with mome verify, and compare the "
        "bytes. That does not cover what pretrained weights have seen."
    )
    if results.uncertified or outcome.verdict == "contradicted":
        why = results.uncertified or "the forgotten data changed the co-trained Core"
        return Finding(subject, "alarm", "Not certified", f"This Core is not certified: {why}.")
    if outcome.verdict == "inconclusive":
        return Finding(subject, "unknown", "Not checked", f"{results.unchecked} {replay}")
    if outcome.verdict == "not tested":
        detail = f"Core was trained without opening the forgotten data. {replay}"
        return Finding(subject, "clean", "Certified", detail)
    return Finding(subject, "clean", "The same bytes", f"{outcome.detail} {replay}")


def effect_of(results: Results, row: str, metric: str = "mean_z") -> Interval | None:
    """Return the mean effect size of a row's own runs. Different splits are independent."""
    values, highs = (results.measured.own_values(row, name) for name in (metric, f"{metric}_high"))
    if not values:
        return None
    effect, splits = sum(values) / len(values), len(results.measured.by_split(row, metric))
    half = (sum(highs) / len(highs) - effect) / splits**0.5
    return Interval(effect, effect - half, effect + half)


def honest_effects(results: Results) -> str:
    """Return a sentence on the effect sizes of the shadows and the references."""

    def span(metric: str) -> str:
        families = (("core", "shadow"), ("retrain", "reference"))
        values = [
            v for row, role in families for v in results.measured.values(row, metric, role=role)
        ]
        return f"{min(values):+z.2f} to {max(values):+z.2f}" if values else ""

    kept = f", and {span('mean_z_kept')} on the kept photos" if span("mean_z_kept") else ""
    return f"On the same people, honest models have effects of {span('mean_z')}{kept}."


def detectable(results: Results) -> str:
    """Return sentences on what the planted violations show of the embedding test's power."""
    value, sentences = results.measured.value, []
    for line in results.measured.rows("violation", results.splits[0]):
        if line["percent"] and not line["hidden"] and line["audit"] == "embedding":
            cheat = f"a Core that secretly kept {line['percent']}% of the forgotten people"
            p = f"(p = {value(line['row'], 'reading'):.2g})"
            if (detects := value(line["row"], "detects")) is None:
                sentences.append(f"The effect for {cheat} is {value(line['row'], 'effect'):+z.2f}.")
            elif detects:
                sentences.append(f"It detects {cheat} {p}.")
            else:
                sentences.append(f"It misses {cheat} {p}, so a leak of that size could go unseen.")
    return " ".join(sentences) or (
        "This study planted no violation, so we do not know how small a leak the test can detect. "
        + advice_on("violations")
    )


def embedding_test(results: Results) -> Finding:
    subject = "The embedding test"
    if not (effect := effect_of(results, "core")):
        why = next(iter(results.unaudited.values()), "its stage has not run.")
        return Finding(subject, "unknown", "Not run", f"It cannot run: {why}")
    size = f"Core's effect is {claims.shown(effect, '+z.2f')} standard deviations."
    if not results.exact:
        detail = (
            "The forgotten people and the controls do not come from one random draw, so a p-value "
            f"would mislead. {size} {honest_effects(results)} {detectable(results)}"
        )
        return Finding(subject, "unknown", "No verdict", detail)
    detail = (
        "It asks whether Core sets the forgotten people apart more than it does people whom no "
        f"model saw. Its exact p is {results.measured.value('core', 'pooled_p'):.2g}, and it "
        f"would flag Core at {LEVEL} or less. {size} {detectable(results)}"
    )
    if results.verdicts["core"] == REMEMBERS:
        return Finding(subject, "alarm", "Core is flagged", detail)
    if results.verdicts["core"] == NOTHING_FOUND:
        return Finding(subject, "clean", "Nothing found", detail)
    return Finding(subject, "unknown", "Too few people for a verdict", detail)


def other_audits(results: Results) -> Finding:
    sentences = [
        f"Core's AUC minus Retrain's is: {claims.listed(claims.attack_gaps(results, 'core'))}."
    ]
    if rank := claims.rank_of(results, "core"):
        sentences.append(f"Its Forgetting-Rank is {claims.shown(rank, '.3f')}.")
        sentences.append(claims.range_sentence(claims.honest_range(results)))
    if effect := effect_of(results, "core", "relearn_z"):
        sentences.append(f"After relearning, its effect is {claims.shown(effect, '+z.2f')}.")
    elif results.not_relearnt:
        sentences.append(f"The relearning test did not run: {results.not_relearnt}")
    sentences += lacking(results, "shadows", "relearning")
    return Finding("The other audits", "info", "Sizes, with 95% intervals", " ".join(sentences))


def evidence(results: Results) -> list[Finding]:
    return [proof(results), embedding_test(results), other_audits(results)]


def answer(results: Results) -> Finding:
    subject, proven = "Did Core forget?", proof(results)
    if proven.status == "alarm":
        return Finding(subject, "alarm", "That is not shown.", proven.detail)
    detail = (
        "Core's weights depend only on the retained images, the initial weights and the settings."
    )
    headline = "Yes" if proven.status == "clean" else "Yes by construction, though unchecked here"
    if embedding_test(results).status == "alarm":
        detail += (
            f" The embedding test flags an honest Core by chance 1 time in {1 / LEVEL:.0f}. The "
            "only other explanation is a fault in the software, which mome verify would reveal."
        )
        return Finding(subject, "unknown", f"{headline}, but the embedding test flags it.", detail)
    return Finding(subject, proven.status, f"{headline}.", detail)


def cost(results: Results) -> tuple[str, dict[str, float]]:
    """Return sentences on Core's accuracy, and the accuracies behind them by title."""
    others = {
        "retrain_matched": "the matched retrain, which trains as long and is the fair comparison",
        "retrain": "Retrain",
        "original": "Original, which forgot nothing",
    }
    metric = column_of(results.utility).title.replace("Retain", "retain")
    sentences = [
        f"Core's {metric} differs by {claims.shown(gap, '+z.1f')} from that of {title}."
        for row, title in others.items()
        if (gap := difference(results.measured, "core", row, results.utility))
    ]
    rows = ("original", "retrain", "retrain_matched", "core", "full")
    numbers = {row: results.number(row, results.utility) for row in rows}
    return " ".join(sentences), {results.titles[k]: n.value for k, n in numbers.items() if n}
