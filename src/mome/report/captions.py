"""Says what each table and figure shows, for the page and for `snakemake --report`."""

FIGURES = {
    "tradeoff": (
        "Accuracy against leakage",
        "Higher is more accurate. A method that has forgotten lies in Retrain's shaded band. To "
        "the right it still remembers, and far to the left it has overshot, which an attacker can "
        "also use. Bars are 95% intervals over seeds, splits and people; a single run has none for "
        "its accuracy. Hollow marks are baselines, half-filled marks are your own methods, and a "
        "thin line joins a sweep.",
    ),
    "embeddings": (
        "The forgotten people, as each model embeds them",
        "Each panel is a t-SNE map of a few forgotten identities, with one kind of mark for each. "
        "The ratio covers all of them, and is lower where a model groups them more tightly. Core "
        "should look like Retrain, and Full like Original.",
    ),
    "roc": (
        "The attacks at low false-positive rates",
        "Each curve is the share of the first split's forgotten images that an attack finds. A "
        "model that has forgotten follows Retrain. A real attacker would work at the left edge.",
    ),
    "ranks": (
        "Forgetting-Rank, image by image",
        "An honest model's ranks are spread evenly, along the dashed line. A model that remembers "
        "has the lowest loss on nearly every image, so its ranks pile up on the left.",
    ),
    "scales": (
        "The scales of the co-trained payload",
        "The curve is the spectrum of the payload's gamma terms. If it is far above the dashed "
        "line, a few directions hold most of their energy. The bars show which layers hold it.",
    ),
    "certified_removal": (
        "Certified removal from a linear head",
        "The guarantee holds while the bound is under the budget. When a request would exceed the "
        "budget, the head is retrained and the bound starts again. The accuracy should follow a "
        "retrained head's.",
    ),
    "training": (
        "Training",
        "Each curve is the mean loss on the first split. The runs have different objectives, so "
        "look for a smooth fall, and do not compare their heights.",
    ),
}

TABLES = {
    "claims": "Each of the paper's twelve claims has our estimate, the paper's figure and a "
    "verdict.",
    "main": "If the paper is right, Core matches Retrain on the attacks and is more accurate, and "
    "Full matches Original.",
    "low_fpr": "For an honest model, the share found is about the false-positive rate itself.",
    "published_attacks": "Compare each attack's result with Retrain's, as in the main table.",
    "intervals": "If the interval of a difference includes zero, the attack has not told that run "
    "from Retrain.",
    "band": "This shows how much of a gap to Retrain is due to the seed or the training recipe.",
    "rank_families": "Core's rank should lie among its shadows', and Full's at the floor.",
    "pools": "This repeats the entropy attack with each part of the training set as its members.",
    "partitions": "This shows whether a model retrieves forgotten people better than other images "
    "that it did not train on.",
    "isolation": "Each row changes the forgotten data. The payload should change, and Core should "
    "not.",
    "embedding_audit": "A small p means that the embedding groups the forgotten people more "
    "tightly than people whom no model saw.",
    "relearning": "A model that has forgotten gains no more from a few training steps than "
    "Retrain.",
    "violations": "This shows which audits catch a Core that secretly trained on forgotten people.",
    "rank_cells": "Compare a model's largest z-scores with those of the honest families.",
    "request_size": "This shows how many people a request must name before an audit has power.",
    "sweep": "Look for a setting that reaches Retrain's attack AUC and keeps its accuracy.",
    "references": "The attacks should give the same AUC with either family of references.",
    "ablation": "Each row changes one part of co-training. A distance of 0 means that Core is "
    "unchanged. Only the row without isolation should leak.",
    "recipe": "Each row adds one ingredient of Core's lead over Retrain.",
    "skew": "When only some images of a person are deleted, even an honest model's AUC can be "
    "above chance.",
    "post_hoc": "A retrofit that had forgotten would have Retrain's attack AUC.",
    "payload": "This shows whether Full is a new model, or only Original again.",
    "certified_removal": "The residual should stay under the bound, and the bound under the "
    "budget.",
    "measurements": "This holds every number of the study, unrounded, with one in each row.",
    "paper": "Each of our columns is followed by the paper's. The notes say what differs.",
}
