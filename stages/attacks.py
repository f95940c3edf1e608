"""Runs the membership attacks (entropy, RMIA, U-LiRA and any of the user's) on one split.

An attack tries to tell the forgotten images from unseen ones. It reads each model's scores, and is
calibrated on the reference retrains.
"""

from mome.study.job import Job, run


def main(job: Job) -> None:
    from mome.audit.mia.membership import audit_membership
    from mome.audit.mia.observed import bind_attacks
    from mome.audit.scores import SplitScores
    from mome.audit.summaries import ATTACK_SUMMARY
    from mome.base.files import write_json

    user_attacks = bind_attacks(job.settings.attacks, job.sources["attack"])
    summary = audit_membership(
        SplitScores.open(job.within("score")), job.settings.attacks, user_attacks
    )
    write_json(job.outputs["attacks"], ATTACK_SUMMARY.stamp(summary))


if __name__ == "__main__":
    run(main)
