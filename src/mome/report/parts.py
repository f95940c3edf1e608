"""Says which setting adds each optional part of a study that the measurements lack."""

from mome.config.parts import advice_on
from mome.report.results import Results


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
