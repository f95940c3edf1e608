"""Says which setting adds each optional part of a study that the measurements lack."""

from mome.report.results import Results

_ADVICE = {
    "shadows": "To add the shadows, list two seeds or more in shadows.seeds.",
    "violations": "To plant violations, list their sizes in violations.percents, such as 5 and 25.",
    "cotrain": "To add co-training, set cotrain.batches to 1 or more.",
    "original": "To add Original, set original.enabled to true.",
    "full": "To add Full, set original.enabled and consolidate.enabled to true.",
    "matched": "To add the matched retrain, set references.matched to true.",
    "baselines": "To add baselines, name them under baselines.",
    "relearning": "To add the relearning test, set relearning.steps to 1 or more.",
}


def advice_on(part: str) -> str:
    return _ADVICE[part]


def lacking(results: Results, *parts: str) -> list[str]:
    """Return a sentence for each of these parts, or of all parts, that the study lacks."""
    measured = results.measured
    present = {
        "shadows": measured.values("rank_floor", "core")
        or measured.values("core", results.utility, role="shadow"),
        "violations": any(line["percent"] for line in measured.rows("violation")),
        "cotrain": "full_cotrained" in results.rows,
        "original": "original" in results.rows,
        "full": "full" in results.rows,
        "matched": "retrain_matched" in results.rows,
        "baselines": results.chosen,
        "relearning": measured.values("core", "relearn_map") or results.not_relearnt,
    }
    return [advice_on(part) for part in parts or present if not present[part]]
