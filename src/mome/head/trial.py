"""The `certified_removal` stage removes successive requests from a head, and compares retrains."""

from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from mome.audit.scores import Scores
from mome.base.files import Json
from mome.config.head import CertifiedRemoval, HeadSettings
from mome.datasets.labels import DISTRACTOR, JUNK
from mome.datasets.manifest import shuffled
from mome.head.linear import Head

_TEST_EVERY = 3  # one image in this many is held out for testing
_MOST_IMAGES = 500  # for each identity
_IDENTITY_EVERY = 20  # one request in this many is a whole identity
_RETRAINS = 6


def trial_on_core(core: Scores, settings: CertifiedRemoval) -> Json:
    """Run the trial on people whom Core never trained on, as the guarantee requires."""
    rows, embedding = core.embedded()
    identity = core.identity[rows]
    names, counts = np.unique(identity, return_counts=True)
    usable = {*names[counts >= _TEST_EVERY].tolist()} - {DISTRACTOR, JUNK, *core.header["trained"]}
    people = shuffled(usable, settings.seed, "head")[: settings.identities]
    if len(people) < 2:
        return {"requests": []}
    rng = np.random.default_rng(settings.seed)
    drawn = [rng.permutation(np.flatnonzero(identity == name))[:_MOST_IMAGES] for name in people]
    test = np.concatenate([rows[::_TEST_EVERY] for rows in drawn])
    train = np.setdiff1d(np.concatenate(drawn), test)
    return _trial(embedding[train], identity[train], embedding[test], identity[test], settings)


def _trial(
    features: NDArray, identity: NDArray, test: NDArray, truth: NDArray, trial: CertifiedRemoval
) -> Json:
    settings = HeadSettings(**trial.model_dump(include=set(HeadSettings.model_fields)))
    head, rng = Head.fit(features, identity, settings=settings), np.random.default_rng(trial.seed)

    def accuracy(model: Head) -> float:
        remaining = np.isin(truth, model.classes)
        return 100 * float((model.predict(test[remaining]) == truth[remaining]).mean())

    requests, every = [], -(-trial.requests // _RETRAINS)
    for number in range(trial.requests + 1):
        if number % _IDENTITY_EVERY:
            head.remove(rows=[int(rng.choice(head.about["row"]))])
        elif number:
            head.remove([rng.choice(head.classes)])
        line = {**asdict(head.history[-1]), "rows_left": len(head.data), "accuracy": accuracy(head)}
        last = number == trial.requests or len(head.classes) == 2
        if last or number % every == 0:
            fresh = settings.model_copy(update={"seed": trial.seed + 1 + number})
            again = Head.fit(head.data.features, head.about["identity"], settings=fresh)
            line["retrain_accuracy"] = accuracy(again)
        requests.append(line)
        if last:
            break
    return {
        "settings": settings.model_dump(),
        "budget": settings.budget,
        "classes": len(set(identity.tolist())),
        "requests": requests,
    }
