"""The formats in which the audits hand their numbers to the tables."""

from mome.formats import Format

ATTACK_SUMMARY = Format("attacks", 1)
RANK_SUMMARY = Format("ranks", 1)
