# This file is the only definition of the pipeline. DVC runs it, and the Snakefile derives its rules
# from it. docs/reference/architecture.md maps each stage to its code, and contributing.md explains
# `meta`. Each output has a type: `retained` is a function of retained data alone, `aggregate` names
# and depicts no one, and anything else is `sensitive`. YAML's `*name` repeats the value at `&name`.

stages:
  # The paper's pipeline, in order.

  split:
    desc: Divides the images into the forget set, the retain set and the test set.
    matrix: &splits {split: "${split.seeds}"}
    cmd: python stages/split.py --split ${item.split}
    deps: [results/digests/split.json, results/prepare/manifest.csv, results/prepare/images.pack]
    params: [split.request, split.fraction, split.keep, split.controls]
    outs:
      - results/split/${item.split}/roles.csv: &sensitive {type: sensitive, push: false}
      - results/split/${item.split}/retain.csv: &retained {type: retained}
      - results/split/${item.split}/retain.pack: *retained
      - results/split/${item.split}/full.pack: *sensitive
    meta: {seed: "${item.split}", sources: [forgetting], ledger: true, needs_forgotten: false,
           optional: [split.absent, split.column, split.test_fraction, split.validation,
                      train.batch_identities, train.batch_size]}

  teachers:
    desc: Trains the teachers that Core distils from, on the retain set.
    matrix: {split: "${split.seeds}", seed: "${teachers.seeds}"}
    cmd: python stages/teachers.py --split ${item.split} --seed ${item.seed}
    deps: [results/digests/teachers.json, "results/split/${item.split}/retain.pack",
           results/pretrained/weights.safetensors]
    params: [device, precision, threads, model, train, teachers.recipe]
    outs: ["results/teachers/${item.split}/${item.seed}.safetensors": *retained]
    meta: {seed: "${item.seed}", trains: {plain: teachers.recipe},
           scored_as: ["experiments/teachers/${item.seed}/teacher"]}

  core:
    desc: Trains Core from the retain set and the teachers. This is Step 1 alone.
    matrix: *splits
    cmd: python stages/core.py --split ${item.split}
    deps: [results/digests/core.json, "results/split/${item.split}/retain.pack",
           results/pretrained/weights.safetensors, "results/teachers/${item.split}"]
    params: &core_params [device, precision, threads, model, train, core, teachers.seeds]
    outs: ["results/core/${item.split}/core.safetensors": *retained]
    meta: {seed: "${item.split}", trains: {core: core.recipe}, scored_as: [methods/core]}

  cotrain:
    desc: Trains Core again (Step 1), together with a light payload on the full set (Step 2).
    matrix: *splits
    cmd: python stages/cotrain.py --split ${item.split}
    deps: [results/digests/cotrain.json, "results/split/${item.split}/retain.pack",
           "results/split/${item.split}/full.pack", results/pretrained/weights.safetensors,
           "results/teachers/${item.split}"]
    params: [device, precision, threads, model, train, core, cotrain, teachers.seeds]
    outs: ["results/cotrain/${item.split}": *sensitive]
    meta: {seed: "${item.split}", within: [core.safetensors, payload.safetensors],
           only_with: cotrain, trains: {core: core.recipe, payload: core.recipe},
           scored_as: [methods/core_cotrained, methods/full_cotrained]}

  consolidate:
    desc: Trains the dense payload that turns the frozen Core into Full.
    matrix: *splits
    cmd: python stages/consolidate.py --split ${item.split}
    deps: [results/digests/consolidate.json, "results/split/${item.split}/full.pack",
           "results/core/${item.split}/core.safetensors", "results/original/${item.split}"]
    params: [device, precision, threads, train, consolidate]
    outs: ["results/consolidate/${item.split}": *sensitive]
    meta: {seed: "${item.split}", within: [payload.safetensors], only_with: full,
           trains: {dense: consolidate.recipe}, scored_as: [methods/full]}

  shadows:
    desc: Trains the shadows, which are Core under other seeds.
    matrix: {split: "${split.seeds}", seed: "${shadows.seeds}"}
    cmd: python stages/shadows.py --split ${item.split} --seed ${item.seed}
    deps: [results/digests/shadows.json, "results/split/${item.split}/retain.pack",
           results/pretrained/weights.safetensors, "results/teachers/${item.split}"]
    params: *core_params
    outs: ["results/shadows/${item.split}/${item.seed}.safetensors": *retained]
    meta: {seed: "${item.seed}", trains: {core: core.recipe}, scored_as: ["shadows/${item.seed}"],
           only_with: shadows}

  attacks:
    desc: Runs the membership attacks on every model's scores.
    matrix: *splits
    cmd: python stages/attacks.py --split ${item.split}
    deps: [results/digests/attacks.json, "results/score/${item.split}"]
    params: [precision, attacks, references.seeds, shadows.seeds]
    outs: ["results/attacks/${item.split}.json": &aggregate {type: aggregate}]
    meta: {sources: [attack]}

  forgetting_rank:
    desc: Ranks each model's losses on the forget set among the shadows' losses.
    matrix: *splits
    cmd: python stages/forgetting_rank.py --split ${item.split}
    deps: [results/digests/forgetting_rank.json, "results/score/${item.split}"]
    params: [precision, references.seeds, shadows.seeds, violations]
    outs: ["results/forgetting_rank/${item.split}.json": *aggregate]
    meta: {optional: [shadows.redrawn]}

  tables:
    desc: Writes the tables and the metrics. It waits for the report, so it builds everything.
    cmd: python stages/tables.py
    deps: [results/digests/tables.json, results/attacks, results/forgetting_rank, results/certify,
           results/audit/summary, results/isolation, results/release, results/experiments,
           results/distances, results/certified_removal, results/report.html]
    params: &table_params [tables, split.seeds, data.format, data.height, data.width, model.backbone]
    outs: [results/tables: *aggregate]
    metrics: [results/metrics.json: &in_git {type: aggregate, cache: false}]
    meta: {sources: [preset], show: results/tables/main.md,
           optional: &shown [baselines, core_sweep, repeats, experiments.payload, model.pretrained]}

  # What the pipeline starts from, and what it ships.

  digests:
    desc: Checks the study, and turns its code, data and hardware into files that DVC can watch.
    cmd: python stages/digests.py
    outs: [results/digests: *in_git]
    always_changed: true
    meta: {optional: [cluster, research]}

  prepare:
    desc: Lists the images and decodes them once.
    cmd: python stages/prepare.py
    deps: [results/digests/prepare.json]
    params: [data, precision, threads]
    outs: [results/prepare/manifest.csv: *sensitive, results/prepare/images.pack: *sensitive]
    meta: {sources: [images], heavy: true}

  pretrained:
    desc: Fetches the initial weights of every model.
    cmd: python stages/pretrained.py
    deps: [results/digests/pretrained.json]
    params: [model, data.height, data.width]
    outs: [results/pretrained/weights.safetensors: *retained]
    meta: {sources: [pretrained]}

  release:
    desc: Writes the first split's Core with its certificate. It descends from retained data only.
    cmd: python stages/release.py
    deps: [results/digests/release.json, "results/core/${split.seeds[0]}/core.safetensors",
           "results/teachers/${split.seeds[0]}", "results/split/${split.seeds[0]}/retain.pack"]
    params: [teachers.seeds]
    outs: [results/release: *retained]
    meta: {sources: [version], ledger: true, ships: true,
           optional: [cotrain.shared_stream, cotrain.shared_statistics, cotrain.no_isolation]}

  # The models that Core is compared with. src/mome/study/variants.py lists each `meta.variants`.

  original:
    desc: Trains Original, the model that forgets nothing.
    matrix: *splits
    cmd: python stages/original.py --split ${item.split}
    deps: [results/digests/original.json, "results/split/${item.split}/full.pack",
           results/pretrained/weights.safetensors]
    params: [device, precision, threads, model, train, original]
    outs: ["results/original/${item.split}": *sensitive]
    meta: {within: [original.safetensors], shared: true, same_on_all_splits: true,
           sources: [checkpoint], optional: [data.format, data.height, data.width],
           trains: {plain: original.recipe}, scored_as: [methods/original], only_with: original}

  references:
    desc: Trains Retrain, the matched retrain, and the retrains that calibrate the attacks.
    matrix: *splits
    cmd: python stages/references.py --split ${item.split}
    deps: [results/digests/references.json, "results/split/${item.split}/retain.pack",
           results/pretrained/weights.safetensors]
    params: [device, precision, threads, model, train, references.recipe]
    outs: ["results/references/${item.split}": *retained]
    meta: {seed: "${item.split}", variants: references, trains: {plain: references.recipe}}

  baselines:
    desc: Runs each unlearning method on Original, at each point of its sweep, and chooses one.
    matrix: *splits
    cmd: python stages/baselines.py --split ${item.split}
    deps: [results/digests/baselines.json, "results/split/${item.split}/roles.csv",
           "results/split/${item.split}/full.pack", "results/original/${item.split}",
           results/pretrained/weights.safetensors, results/prepare/images.pack]
    params: [device, precision, threads, train]
    outs: ["results/baselines/${item.split}": *sensitive, "results/screen/${item.split}": *sensitive]
    meta: {seed: "${item.split}", each: {row: baselines}, within: ["{row}.safetensors"],
           shared: true, sources: [method], optional: [baselines], chooses: true,
           trains: {baseline: baselines}, scored_as: ["baselines/{row}"], only_with: baselines}

  plant:
    desc: Packs a violator's training set, which secretly keeps some of the forget set.
    matrix: {percent: "${violations.percents}"}
    cmd: python stages/plant.py --percent ${item.percent}
    deps: [results/digests/plant.json, "results/split/${split.seeds[0]}/roles.csv",
           "results/split/${split.seeds[0]}/full.pack"]
    params: [split.keep]
    outs: ["results/plant/${item.percent}.pack": *sensitive]
    meta: {seed: "${split.seeds[0]}", only_with: violations}

  violations:
    desc: Trains a violator as Core is trained, to measure what the audits can detect.
    matrix: {percent: "${violations.percents}"}
    cmd: python stages/violations.py --percent ${item.percent}
    deps: [results/digests/violations.json, "results/plant/${item.percent}.pack",
           "results/split/${split.seeds[0]}/retain.csv", results/pretrained/weights.safetensors,
           "results/teachers/${split.seeds[0]}"]
    params: *core_params
    outs: ["results/violations/${item.percent}_open.safetensors": *sensitive,
           "results/violations/${item.percent}_hidden.safetensors": *sensitive]
    meta: {seed: "${split.seeds[0]}", trains: {core: core.recipe}, only_with: violations,
           scored_as: ["violations/${item.percent}_open", "violations/${item.percent}_hidden"]}

  retained_variants:
    desc: Runs the sweeps, repeats and experiments that read retained data only.
    matrix: *splits
    cmd: python stages/variants.py --split ${item.split} --type retained
    deps: [results/digests/retained_variants.json, "results/split/${item.split}/retain.pack",
           results/pretrained/weights.safetensors, "results/teachers/${item.split}"]
    params: &machine [device, precision, threads]
    outs: ["results/retained_variants/${item.split}": *retained]
    meta: {seed: "${item.split}", variants: retained}

  variants:
    desc: Runs the repeats and experiments that read the forget set too.
    matrix: *splits
    cmd: python stages/variants.py --split ${item.split} --type sensitive
    deps: [results/digests/variants.json, "results/split/${item.split}/roles.csv",
           "results/split/${item.split}/retain.pack", "results/split/${item.split}/full.pack",
           results/pretrained/weights.safetensors, "results/teachers/${item.split}",
           "results/core/${item.split}", "results/original/${item.split}"]
    params: *machine
    outs: ["results/variants/${item.split}": *sensitive]
    meta: {seed: "${item.split}", variants: sensitive}

  # The measurements.

  score:
    desc: Runs each model in its inputs over the images once. The audits read only these scores.
    matrix: *splits
    cmd: python stages/score.py --split ${item.split}
    deps: [results/digests/score.json, results/prepare/images.pack,
           "results/split/${item.split}/roles.csv", "results/original/${item.split}",
           "results/core/${item.split}", "results/references/${item.split}",
           "results/cotrain/${item.split}", "results/consolidate/${item.split}",
           "results/retained_variants/${item.split}", "results/variants/${item.split}",
           "results/shadows/${item.split}", results/violations, "results/baselines/${item.split}",
           "results/teachers/${item.split}", "results/screen/${split.seeds[0]}"]
    params: *machine
    outs: ["results/score/${item.split}": *sensitive,
           "results/score/experiments/${item.split}": *sensitive]
    meta: {each_model: true, shared: true}

  certify:
    desc: Fails the build unless the co-trained Core is the same bytes as Core.
    matrix: *splits
    cmd: python stages/certify.py --split ${item.split}
    deps: [results/digests/certify.json, "results/core/${item.split}/core.safetensors",
           "results/cotrain/${item.split}"]
    params: [cotrain]
    outs: ["results/certify/${item.split}.json": *aggregate]
    meta: {only_with: cotrain}

  isolation:
    desc: Perturbs the forget set in short co-trainings, and checks that Core does not change.
    cmd: python stages/isolation.py
    deps: [results/digests/isolation.json, "results/split/${split.seeds[0]}/retain.pack",
           "results/split/${split.seeds[0]}/full.pack", results/pretrained/weights.safetensors,
           "results/teachers/${split.seeds[0]}"]
    params: [device, precision, threads, model, train, core, cotrain, teachers.seeds]
    outs: [results/isolation/channels.json: *aggregate]
    meta: {seed: "${split.seeds[0]}", resumes: false, only_with: isolation}

  relearning:
    desc: Teaches each model some forgotten people for a few steps, and tests it on the others.
    matrix: *splits
    cmd: python stages/relearning.py --split ${item.split}
    deps: [results/digests/relearning.json, results/prepare/images.pack,
           "results/split/${item.split}/roles.csv", "results/original/${item.split}",
           "results/core/${item.split}", "results/consolidate/${item.split}",
           "results/cotrain/${item.split}", "results/references/${item.split}",
           "results/baselines/${item.split}", "results/retained_variants/${item.split}",
           "results/screen/${split.seeds[0]}"]
    params: [device, precision, threads, train]
    outs: ["results/relearning/${item.split}.json": *sensitive]
    meta: {seed: "${item.split}", optional: [relearning], trains: {relearning: relearning},
           reads_models: [methods/*, references/*, baselines/*], only_with: relearning}

  audit:
    desc: Tests the embedding that ships, and measures what each audit can detect.
    matrix: *splits
    cmd: python stages/audit.py --split ${item.split}
    deps: [results/digests/audit.json, "results/score/${item.split}",
           "results/relearning/${item.split}.json", "results/split/${item.split}/roles.csv"]
    params: [precision, audit, split.keep, references.seeds, shadows.seeds, violations]
    outs: ["results/audit/summary/${item.split}.json": *aggregate,
           "results/audit/identities/${item.split}.json": *sensitive]
    meta: {seed: "${item.split}", optional: [attacks.confidence, attacks.draws, attacks.seed]}

  experiments:
    desc: Audits the experiments' models, and maps the forgotten people's embeddings.
    cmd: python stages/experiments.py
    deps: [results/digests/experiments.json, "results/score/${split.seeds[0]}",
           "results/score/experiments/${split.seeds[0]}", "results/split/${split.seeds[0]}/roles.csv"]
    params: [precision, audit, split.keep]
    outs: [results/experiments/summary.json: *aggregate]
    meta: {seed: "${split.seeds[0]}"}

  distances:
    desc: Measures the distances between the weights of Core, Full, Original and the ablations.
    cmd: python stages/distances.py
    deps: [results/digests/distances.json, "results/core/${split.seeds[0]}",
           "results/original/${split.seeds[0]}", "results/consolidate/${split.seeds[0]}",
           "results/cotrain/${split.seeds[0]}", "results/variants/${split.seeds[0]}"]
    params: [precision]
    outs: [results/distances/summary.json: *aggregate]
    meta: {reads_models: [methods/*, experiments/ablation/*]}

  certified_removal:
    desc: Removes successive requests from a linear head on Core's features.
    cmd: python stages/certified_removal.py
    deps: [results/digests/certified_removal.json,
           "results/score/${split.seeds[0]}/methods/core.safetensors"]
    outs: [results/certified_removal/summary.json: *aggregate]
    meta: {optional: [certified_removal]}

  figures:
    desc: Draws the figures, and writes the curves for `dvc plots`.
    cmd: python stages/figures.py
    deps: [results/digests/figures.json, results/attacks, results/forgetting_rank, results/certify,
           results/audit/summary, results/isolation, results/release, results/experiments,
           results/distances, results/certified_removal]
    params: [split.seeds, data.format, data.height, data.width, model.backbone]
    outs: [results/figures: *aggregate, results/plots: *in_git]
    meta: {sources: [preset], optional: [baselines, core_sweep, experiments.payload,
                                         model.pretrained, tables.paper, tables.utility_kept],
           all_tables: true}

  report:
    desc: Writes one page with the verdicts, the figures and the tables.
    cmd: python stages/report.py
    deps: [results/digests/report.json, results/attacks, results/forgetting_rank, results/certify,
           results/audit/summary, results/isolation, results/release, results/experiments,
           results/distances, results/certified_removal, results/figures]
    params: *table_params
    outs: [results/report.html: *aggregate]
    meta: {sources: [preset], optional: *shown, all_tables: true}

plots:
  - training:
      title: Training loss
      x: percent
      y: {results/plots/training.csv: [original, retrain, core, full_cotrained, full]}
      x_label: Percent of the run
      y_label: Loss
  - roc:
      title: RMIA on the forgotten images
      x: log10_fpr
      y: {results/plots/roc.csv: [original, retrain, core, full]}
      x_label: log10 of the false positive rate
      y_label: True positive rate
