"""The report's answers, worked out from the numbers.

An audit that cannot tell Original or Full from an honest model has no power here, and its clean
reading of Core is reported as no evidence.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from mome.audit.mia.attacks import ATTACKS
from mome.audit.rank import range_of
from mome.audit.rules import (
    LEVEL,
    SECOND_LEVEL,
    SIGMAS,
    VERDICTS,
    attack_objects,
    excludes_zero,
    rank_objects,
    verdicts_of,
)
from mome.base.files import Json
from mome.config.variants import METHODS
from mome.report.gather import row_and_seed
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


def construction(results: Results) -> Finding:
    subject, channels = "Byte-for-byte check", results.isolation["channels"].values()
    held = sum(channel["core_unchanged"] for channel in channels)
    if results.why_unchecked and not results.uncertified and held == len(channels):
        advice = "The release still has its certificate, which mome verify can check."
        return Finding(subject, "unknown", "Not checked", f"{results.why_unchecked} {advice}")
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
    subject, methods = "Membership attacks", results.first["methods"]

    def differs(method: str, attack: str) -> bool:
        return excludes_zero(methods[method]["intervals"][attack]["difference"])

    def aucs(attack: str, *models: str) -> str:
        found = (f"{METHODS[m]} {methods[m]['attacks'][f'auc_{attack}']:.2f}" for m in models)
        return f"{ATTACKS[attack]} reads {', '.join(found)}"

    def objects(attack: str) -> bool:
        core, *shadows = (one[f"auc_{attack}"] for one in results.first["band"]["cores"])
        retrain = methods["retrain"]["attacks"][f"auc_{attack}"]
        return attack_objects(core, retrain, shadows, methods["core"]["intervals"][attack])

    apart = [attack for attack in ATTACKS if differs("core", attack)]
    if alarms := [attack for attack in ATTACKS if objects(attack)]:
        detail = "; ".join(aucs(attack, "core", "retrain") for attack in alarms)
        return Finding(subject, "alarm", "Core differs from Retrain", f"AUC: {detail}. {_SEEDS}")
    if not (able := [attack for attack in ATTACKS if differs("original", attack)]):
        detail = (
            f"No attack tells even Original from Retrain ({aucs('rmia', 'original', 'retrain')})."
        )
        return Finding(subject, "unknown", "No power to tell", detail)
    low, high = methods["core"]["intervals"][able[0]]["difference"]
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
    subject, found = "Forgetting-Rank", next(iter(results.ranks.values()))
    core, *shadows = found["families"]["core"]
    full = found["against_shadows"]["full"]
    honest = range_of([core, *shadows], found["families"]["retrain"], found["floor"])
    if len(shadows) < 2:
        return Finding(subject, "unknown", "No power to tell", "Too few shadows can be ranked.")
    detail = (
        f"Core reads {core:.2f}, its shadows {min(shadows):.2f} to {max(shadows):.2f}, and Full "
        f"{full:.2f}. A model that remembers reads near {found['floor']:.2f}."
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
    subject, audit = "Embedding audit", results.first_audit
    if audit["unavailable"]:
        return Finding(subject, "unknown", "Not run", f"It cannot run: {audit['unavailable']}")
    tested, measured = audit["methods"], audit.get("measured", {})
    shown, word = ("core", "original", "full"), verdicts_of(tested, measured)["core"]

    def p_of(readings: Json, key: str) -> str:
        found = ((METHODS[name], readings.get(name, {}).get(key)) for name in shown)
        return ", ".join(f"{title} {p:.2g}" for title, p in found if p is not None)

    detail = f"{'Exact' if audit['exact'] else 'Approximate'} p: {p_of(tested, 'p_value')}."
    if relearnt := p_of(measured, "relearn_p"):
        detail += f" After relearning: {relearnt}."
    elif audit.get("not_relearnt"):
        detail += f" The relearning test did not run: {audit['not_relearnt']}"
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


def of_row(audits: Iterable[Json], keys: str | Iterable[str]) -> str:
    """A row's gravest verdict over the splits and over its runs, which `keys` names."""
    runs = [keys] if isinstance(keys, str) else list(keys)
    found = [
        own["verdicts"][key] for own in audits for key in runs if key in own.get("verdicts", ())
    ]
    if not found:
        return ""
    gravest = min(found, key=VERDICTS.index)
    count = found.count(gravest)
    return gravest if count == len(found) else f"{gravest} ({count} of {len(found)})"


def by_row(results: Results) -> dict[str, str]:
    """Empty where no embedding is audited."""
    audits = [own for own in results.audits.values() if "verdicts" in own]
    runs = {name: row_and_seed(name)[0] for own in audits for name in own["verdicts"]}
    rows = () if results.classifies or not audits else results.rows
    return {key: of_row(audits, (name for name in runs if runs[name] == key)) for key in rows}


def _planted(results: Results, *audits: str) -> str:
    """What the planted violations show of these audits' reach."""
    detected = {
        (one["percent"], one["hidden"]): any(one["audits"][name]["detects"] for name in audits)
        for one in results.first_audit["violations"]
        if one["percent"]
    }
    if not detected:
        return " No violation was planted, so its reach against a small one is unknown."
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
        m: results.measure(m, results.utility) for m in ("original", "retrain", "core", "full")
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
