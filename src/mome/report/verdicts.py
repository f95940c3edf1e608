"""The report's answers, worked out from the numbers.

An audit that cannot tell Original or Full from an honest model has no power here, and its clean
reading of Core is reported as no evidence.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from mome.audit.mia.attacks import ATTACKS
from mome.audit.rules import (
    LEVEL,
    SECOND_LEVEL,
    SIGMAS,
    VERDICTS,
    attack_objects,
    excludes_zero,
    rank_objects,
)
from mome.config.variants import METHODS
from mome.report.measures import column_of
from mome.report.results import Results

Status = Literal["clean", "alarm", "unknown"]

ROW_NOTE = (
    "The verdict is on the embedding, which is what ships. Remembers: it groups the forgotten more "
    f"tightly than strangers (p at most {LEVEL}). Relearns: it does once taught some of them; "
    f"overshoots: it groups them less tightly (each p at most {SECOND_LEVEL}). Unknown: the audit "
    "cannot run, or misses Original and Full too."
)
DETECTION_NOTE = (
    "Each audit judges as the report's verdict does. An attack detects when its difference from "
    "Retrain excludes 0 and the shadows do not share it; Forgetting-Rank, when it is "
    f"{SIGMAS} honest sd from 0.5 on either side; the embedding audit, when p is at most {LEVEL}."
)
_SEEDS = "Its shadows do not account for that, though the intervals leave out the training seed."


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Status
    headline: str
    detail: str


def _first(results: Results, row: str, metric: str) -> float:
    """Return the metric of a row's first run on the first split, or NaN."""
    return next(iter(results.measured.values(row, metric, results.splits[0])), math.nan)


def construction(results: Results) -> Finding:
    subject, channels = "Byte-for-byte check", results.measured.rows("isolation")
    held = sum(bool(results.measured.value(line["row"], "core_unchanged")) for line in channels)
    if results.unchecked and not results.uncertified and held == len(channels):
        advice = "The release still has its certificate, which mome verify can check."
        return Finding(subject, "unknown", "Not checked", f"{results.unchecked} {advice}")
    if results.uncertified or not results.cores_agree or held < len(channels):
        why = results.uncertified or "the forgotten data changed the co-trained Core"
        return Finding(subject, "alarm", "Not certified", f"This Core is not certified: {why}.")
    return Finding(
        subject,
        "clean",
        "Same bytes",
        "Core trained beside the forgotten data is the same bytes as Core trained without opening "
        f"it, and {held} of {len(channels)} channel checks hold. Anyone with the retained images "
        "can confirm that with mome verify. It does not cover what pretrained weights have seen.",
    )


def attacks(results: Results) -> Finding:
    subject = "Membership attacks"

    def ends(method: str, metric: str) -> list[float]:
        return [_first(results, method, f"{metric}_{end}") for end in ("low", "high")]

    def differs(method: str, attack: str) -> bool:
        return excludes_zero(ends(method, f"difference_{attack}"))

    def aucs(attack: str, *models: str) -> str:
        found = (f"{METHODS[m]} {_first(results, m, f'auc_{attack}'):.2f}" for m in models)
        return f"{ATTACKS[attack]} reads {', '.join(found)}"

    def objects(attack: str) -> bool:
        core, *shadows = results.measured.values("core", f"auc_{attack}", results.splits[0])
        gaps = {gap: ends("core", f"{gap}_{attack}") for gap in ("difference", "from_shadows")}
        return attack_objects(core, _first(results, "retrain", f"auc_{attack}"), shadows, gaps)

    apart = [attack for attack in ATTACKS if differs("core", attack)]
    if alarms := [attack for attack in ATTACKS if objects(attack)]:
        detail = "; ".join(aucs(attack, "core", "retrain") for attack in alarms)
        return Finding(subject, "alarm", "Core differs from Retrain", f"AUC: {detail}. {_SEEDS}")
    if not (able := [attack for attack in ATTACKS if differs("original", attack)]):
        detail = (
            f"No attack tells even Original from Retrain ({aucs('rmia', 'original', 'retrain')})."
        )
        return Finding(subject, "unknown", "No power to tell", detail)
    low, high = ends("core", f"difference_{able[0]}")
    detail = (
        f"{len(able)} of {len(ATTACKS)} attacks detect Original. AUC: "
        f"{aucs(able[0], 'core', 'retrain', 'original')}. A difference under "
        f"{(high - low) / 2:.2f} could not be seen."
    )
    if apart:
        detail += (
            f" On {' and '.join(ATTACKS[attack] for attack in apart)}, Core differs from Retrain, "
            "but not from its shadows, which never saw the data: that is the recipe, or the seed."
        )
    return Finding(subject, "clean", "No trace found", detail + _planted(results, *ATTACKS))


def rank(results: Results) -> Finding:
    subject, full = "Forgetting-Rank", _first(results, "full", "forgetting_rank")
    core, *shadows = results.measured.values("core", "family_rank", results.splits[0])
    floor, low = (_first(results, "rank_floor", key) for key in ("core", "honest_low"))
    honest = None if math.isnan(low) else [low, 1 - low]
    if len(shadows) < 2:
        return Finding(subject, "unknown", "No power to tell", "Too few shadows can be ranked.")
    detail = (
        f"Core reads {core:.2f}, its shadows {min(shadows):.2f} to {max(shadows):.2f}, and Full "
        f"{full:.2f}. A model that remembers reads near {floor:.2f}."
    )
    if honest is None:
        detail += " Honest models spread over the whole scale, so no reading counts as a trace."
        return Finding(subject, "unknown", "No power to tell", detail)
    detail += f" Below {honest[0]:.3f} or above {honest[1]:.3f} counts as a trace."
    if rank_objects(core, honest):
        side = "below" if core < honest[0] else "above"
        return Finding(subject, "alarm", f"Core ranks {side} its shadows", detail)
    if not rank_objects(full, honest):
        return Finding(subject, "unknown", "No power to tell", f"{detail} Not even Full does.")
    return Finding(subject, "clean", "No trace found", detail + _planted(results, "rank"))


def embedding(results: Results) -> Finding:
    subject, settings = "Embedding audit", results.settings["audit"]
    if why := results.unaudited.get(results.splits[0]):
        return Finding(subject, "unknown", "Not run", f"It cannot run: {why}")
    word = results.verdicts["core"][0]

    def p_of(metric: str) -> str:
        values = {METHODS[m]: _first(results, m, metric) for m in ("core", "original", "full")}
        return ", ".join(f"{title} {p:.2g}" for title, p in values.items() if not math.isnan(p))

    detail = f"{'Exact' if settings['exact'] else 'Approximate'} p: {p_of('embedding_p')}."
    if relearnt := p_of("relearn_p"):
        detail += f" After relearning: {relearnt}."
    elif settings["not_relearnt"]:
        detail += f" The relearning test did not run: {settings['not_relearnt']}"
    if word == "unknown":
        detail += " It does not detect even the models that trained on everyone."
        return Finding(subject, "unknown", "No power to tell", detail)
    if word != "no trace":
        level = LEVEL if word == "remembers" else SECOND_LEVEL
        detail += (
            f" Its verdict, “{word}”, befalls an honest model up to one time in {1 / level:.0f}."
        )
        return Finding(subject, "alarm", "Core is flagged", detail)
    return Finding(subject, "clean", "No trace found", detail + _planted(results, "embedding"))


def gravest(verdicts: list[str]) -> str:
    """Return the gravest of a row's verdicts, and how many of its runs have it."""
    word = min(verdicts, key=VERDICTS.index, default="")
    count = verdicts.count(word)
    return word if count == len(verdicts) else f"{word} ({count} of {len(verdicts)})"


def by_row(results: Results) -> dict[str, str]:
    """Return each row's verdict, or nothing if no embedding was audited."""
    rows = () if results.classifies or not results.verdicts else results.rows
    return {key: gravest(results.verdicts.get(key, [])) for key in rows}


def _planted(results: Results, *audits: str) -> str:
    """What the planted violations show of these audits' reach."""
    detected: dict[tuple[int, bool], bool] = defaultdict(bool)
    for line in results.measured.rows("violation", results.splits[0]):
        if line["percent"] and line["audit"] in audits:
            detected[line["percent"], line["hidden"]] |= bool(
                _first(results, line["row"], "detects")
            )
    if not detected:
        return " This study planted no violation, so we do not know how small a leak it can detect."
    outcomes: dict[str, list[str]] = {}
    for percent in (percent for percent, hidden in detected if not hidden):
        outcome = "lacks the power to catch {}"
        if detected[percent, False]:
            outcome = "catches {}" + (
                "" if detected[percent, True] else " unless it drops their rows"
            )
        outcomes.setdefault(outcome, []).append(f"{percent}%")
    parts = (
        outcome.format(", ".join([*percents[:-2], " or ".join(percents[-2:])]))
        for outcome, percents in outcomes.items()
    )
    return f" Of a Core that secretly keeps part of the request, it {', and '.join(parts)}."


def evidence(results: Results) -> list[Finding]:
    return [check(results) for check in (construction, attacks, rank, embedding)]


def answer(results: Results) -> Finding:
    subject, (proof, *audits) = "Did Core forget?", evidence(results)
    alarms, clean, blind = (
        [audit.subject for audit in audits if audit.status == status]
        for status in ("alarm", "clean", "unknown")
    )
    if proof.status == "alarm":
        return Finding(subject, "alarm", "Not shown.", proof.detail)
    detail = "Core's weights are a function of the retained images, the start and the settings."
    if proof.status == "unknown":
        return Finding(subject, "unknown", "By construction; not checked here.", proof.detail)
    if alarms:
        detail += (
            f" Yet an audit objects ({', '.join(alarms)}). That can be chance, a forgotten person "
            "filed under a retained name, or a start that knows them: find out before you ship."
        )
        return Finding(subject, "unknown", "By construction, but an audit objects.", detail)
    detail += f" {len(clean)} of {len(audits)} audits could have found a trace"
    detail += ", and none did." if clean else "."
    if blind:
        detail += f" The rest cannot tell ({', '.join(blind)})."
    return Finding(subject, "clean", "Yes.", detail)


def cost(results: Results) -> tuple[str, dict[str, float]]:
    """A sentence, and the utilities behind it by title."""
    numbers = {
        m: results.number(m, results.utility) for m in ("original", "retrain", "core", "full")
    }
    value = {method: number.value for method, number in numbers.items() if number}

    def gap(method: str, other: str) -> str:
        points = round(value[method] - value[other], 1)
        side = "above" if points > 0 else "below"
        return (
            f"{abs(points)} points {side} {METHODS[other]}"
            if points
            else f"level with {METHODS[other]}"
        )

    sentence = (
        f"In {column_of(results.utility).title.replace('Retain', 'retain')}, Core is "
        f"{gap('core', 'original')}, which forgot nothing, and {gap('core', 'retrain')}, the usual "
        f"way to forget. Full, whose payload must be withheld, is {gap('full', 'original')}."
    )
    return sentence, {METHODS[method]: own for method, own in value.items()}
