"""Names the file formats in which the audits pass their numbers to the report."""

from mome.base.formats import Format

ATTACK_SUMMARY = Format("attacks", 1)
RANK_SUMMARY = Format("ranks", 1)
AUDIT_SUMMARY = Format("audit", 1)
AUDITED_IDENTITIES = Format("audited-identities", 1)
RELEARNING = Format("relearning", 1)
CERTIFY_SUMMARY = Format("certify", 1)
EVALUATION = Format("evaluation", 1)
REMOVAL_SUMMARY = Format("removal", 1)
EXPERIMENT_SUMMARY = Format("experiments", 1)
DISTANCE_SUMMARY = Format("distances", 1)
ISOLATION_SUMMARY = Format("isolation", 1)
