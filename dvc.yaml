# The only definition of the graph. DVC runs it as it stands; the Snakefile derives its rules from it.
# `&name` marks a path or a list where it first appears, and `*name` stands for it from then on.
# docs/reference/contributing.md explains `meta`, and how to add a stage.

stages:
  digests:
    desc: Checks the study, and turns code, data and hardware into files that DVC can watch.
    cmd: python stages/digests.py
    outs:
      - results/digests: &in_git {type: aggregate, cache: false}
    always_changed: true
    meta: {optional: [cluster, research]}

  # From the images to the release. A `retained` output is a function of retained data alone, an
  # `aggregate` names and depicts no one, and anything else is `sensitive`.

  prepare:
    desc: Lists the images and decodes them once.
    cmd: python stages/prepare.py
    deps: [results/digests/prepare.json]
    params: [data, precision, threads]
    outs:
      - &manifest results/prepare/manifest.csv: &sensitive {type: sensitive, push: false}
      - &images results/prepare/images.pack: *sensitive
    meta: {sources: [images], heavy: true}

  pretrained:
    desc: Fetches the weights that every model starts from.
    cmd: python stages/pretrained.py
    deps: [results/digests/pretrained.json]
    params: [model, data.height, data.width]
    outs:
      - &start results/pretrained/weights.safetensors: &retained {type: retained}
    meta: {sources: [pretrained]}

  split:
    desc: Gives each image its role in one deletion.
    matrix: &splits {split: "${split.seeds}"}
    cmd: python stages/split.py --split ${item.split}
    deps: [results/digests/split.json, *manifest, *images]
    params: [split.request, split.fraction, split.keep, split.controls]
    outs:
      - &roles results/split/${item.split}/roles.csv: *sensitive
      - results/split/${item.split}/retain.csv: *retained
      - &retain results/split/${item.split}/retain.pack: *retained
      - &full results/split/${item.split}/full.pack: *sensitive
    meta:
      seed: ${item.split}
      sources: [forgetting]
      needs_forgotten: false
      ledger: true
      optional: [split.absent, split.column, split.test_fraction, split.validation,
                 train.batch_identities, train.batch_size]

  teachers:
    desc: Plain retrains for Core to distil from.
    matrix: {split: "${split.seeds}", seed: "${teachers.seeds}"}
    cmd: python stages/teachers.py --split ${item.split} --seed ${item.seed}
    deps: [results/digests/teachers.json, *retain, *start]
    params: &teacher_params [device, precision, threads, model, train, teachers.recipe]
    outs:
      - results/teachers/${item.split}/${item.seed}.safetensors: *retained
    meta: &own_seed {seed: "${item.seed}"}

  core:
    desc: Step 1 alone, from the retain set and its teachers.
    matrix: *splits
    cmd: python stages/core.py --split ${item.split}
    deps: [results/digests/core.json, *retain, *start, &teachers "results/teachers/${item.split}"]
    params: &core_params [device, precision, threads, model, train, core, teachers.seeds]
    outs:
      - &core results/core/${item.split}/core.safetensors: *retained
    meta: &split_seed {seed: "${item.split}"}

  release:
    desc: What ships, for the first split. It descends from retained data only.
    cmd: python stages/release.py
    deps:
      - results/digests/release.json
      - &core0 results/core/${split.seeds[0]}/core.safetensors
      - &teachers0 results/teachers/${split.seeds[0]}
      - &retain0 results/split/${split.seeds[0]}/retain.pack
    params: [teachers.seeds]
    outs:
      - results/release: *retained
    meta:
      sources: [version]
      ships: true
      ledger: true
      optional: [cotrain.shared_stream, cotrain.shared_statistics, cotrain.no_isolation]

  # Full, and the checks that it leaves Core alone. A name ending in 0 is the first split's.

  original:
    desc: The model that forgets nothing. Splits with the same full set share it.
    matrix: *splits
    cmd: python stages/original.py --split ${item.split}
    deps: [results/digests/original.json, *full, *start]
    params: [device, precision, threads, model, train, original]
    outs:
      - &original results/original/${item.split}/original.safetensors: *sensitive
    meta: {shared: true, same_on_all_splits: true, sources: [checkpoint], optional: [data.format, data.height, data.width]}

  cotrain:
    desc: Steps 1 and 2 together; gives Core again, and the light payload.
    matrix: *splits
    cmd: python stages/cotrain.py --split ${item.split}
    deps: [results/digests/cotrain.json, *retain, *full, *start, *teachers]
    params: &cotrain_params [device, precision, threads, model, train, core, cotrain, teachers.seeds]
    outs:
      - &cotrained results/cotrain/${item.split}/core.safetensors: *sensitive
      - results/cotrain/${item.split}/payload.safetensors: *sensitive
    meta: *split_seed

  consolidate:
    desc: The dense payload that makes Full.
    matrix: *splits
    cmd: python stages/consolidate.py --split ${item.split}
    deps: [results/digests/consolidate.json, *full, *core, *original]
    params: [device, precision, threads, train, consolidate]
    outs:
      - results/consolidate/${item.split}/payload.safetensors: *sensitive
    meta: *split_seed

  certify:
    desc: Fails the build unless the co-trained Core is the same bytes as Core.
    matrix: *splits
    cmd: python stages/certify.py --split ${item.split}
    deps: [results/digests/certify.json, *core, *cotrained]
    params: [cotrain]
    outs:
      - results/certify/${item.split}.json: &aggregate {type: aggregate}

  isolation:
    desc: Perturbs the forget side of short co-trainings, channel by channel.
    cmd: python stages/isolation.py
    deps: [results/digests/isolation.json, *retain0,
           &full0 "results/split/${split.seeds[0]}/full.pack", *start, *teachers0]
    params: *cotrain_params
    outs:
      - &isolation results/isolation/channels.json: *aggregate
    meta: {seed: "${split.seeds[0]}", resumes: false}

  # The models that Core is compared with.

  references:
    desc: Plain retrains that calibrate the attacks.
    matrix: {split: "${split.seeds}", seed: "${references.seeds}"}
    cmd: python stages/references.py --split ${item.split} --seed ${item.seed}
    deps: &retrain_deps [results/digests/references.json, *retain, *start]
    params: &retrain_params [device, precision, threads, model, train, references.recipe]
    outs:
      - results/references/${item.split}/${item.seed}.safetensors: *retained
    meta: *own_seed

  references_retrain:
    desc: The Retrain row.
    matrix: *splits
    cmd: python stages/references.py --split ${item.split} --row retrain
    deps: *retrain_deps
    params: *retrain_params
    outs:
      - results/references/${item.split}/retrain.safetensors: *retained
    meta: *split_seed

  references_matched:
    desc: A retrain with Core's number of updates and no teachers.
    matrix: *splits
    cmd: python stages/references.py --split ${item.split} --row retrain_matched
    deps: *retrain_deps
    params: *retrain_params
    outs:
      - results/references/${item.split}/retrain_matched.safetensors: *retained
    meta: {seed: "${item.split}", variant: matched, optional: [core.recipe.steps, core.recipe.epochs]}

  shadows:
    desc: Core's procedure under other seeds.
    matrix: {split: "${split.seeds}", seed: "${shadows.seeds}"}
    cmd: python stages/shadows.py --split ${item.split} --seed ${item.seed}
    deps: [results/digests/shadows.json, *retain, *start, *teachers]
    params: *core_params
    outs:
      - results/shadows/${item.split}/${item.seed}.safetensors: *retained
    meta: *own_seed

  redrawn:
    desc: Shadows that each delete classes of their own drawing.
    matrix: *splits
    cmd: python stages/redrawn.py --split ${item.split}
    deps: [results/digests/redrawn.json, *full, *start]
    params: [device, precision, threads, model, train, core, teachers]
    outs:
      - &redrawn results/redrawn/${item.split}: *sensitive
    meta:
      each: {seed: redrawn}
      within: {"results/redrawn/${item.split}": "{seed}.safetensors"}
      seed: "{seed}"
      shared: true
      optional: [split.fraction, split.keep, split.controls, split.validation]

  plant:
    desc: A violator's training set, for the first split.
    matrix: &percents {percent: "${violations.percents}"}
    cmd: python stages/plant.py --percent ${item.percent}
    deps: [results/digests/plant.json, &roles0 "results/split/${split.seeds[0]}/roles.csv", *full0]
    params: [split.keep]
    outs:
      - &planted results/plant/${item.percent}.pack: *sensitive
    meta: {seed: "${split.seeds[0]}", variant: "${item.percent}"}

  violations:
    desc: Core's procedure on a planted set; saved again with the kept identities' rows dropped.
    matrix: *percents
    cmd: python stages/violations.py --percent ${item.percent}
    deps: [results/digests/violations.json, *planted, "results/split/${split.seeds[0]}/retain.csv",
           *start, *teachers0]
    params: *core_params
    outs:
      - results/violations/${item.percent}_open.safetensors: *sensitive
      - results/violations/${item.percent}_hidden.safetensors: *sensitive
    meta: {seed: "${split.seeds[0]}"}

  baselines:
    desc: Methods that unlearn from Original, at each point of their sweeps.
    matrix: *splits
    cmd: python stages/baselines.py --split ${item.split}
    deps: [results/digests/baselines.json, *roles, *full, *original, *start]
    params: [device, precision, threads, train]
    outs:
      - &baselines results/baselines/${item.split}: *sensitive
    meta:
      each: {row: baselines}
      within: {"results/baselines/${item.split}": "{row}.safetensors"}
      seed: ${item.split}
      shared: true
      sources: [method]
      optional: [baselines]

  # Core's sweep, and the study's own rows under further seeds. No jobs unless the settings ask.

  core_sweep:
    desc: Core at the other values that its section lists.
    matrix: *splits
    cmd: python stages/core.py --split ${item.split} --experiment sweep
    deps: [results/digests/core_sweep.json, *retain, *start, *teachers]
    params: *core_params
    outs:
      - results/repeats/core/${item.split}: *retained
    meta:
      each: {row: cores}
      within: {"results/repeats/core/${item.split}": "{row}.safetensors"}
      seed: ${item.split}

  repeat_sweep:
    desc: Each of those again.
    matrix: *splits
    cmd: python stages/core.py --split ${item.split} --experiment repeat
    deps: [results/digests/repeat_sweep.json, *retain, *start, *teachers]
    params: *core_params
    outs:
      - results/repeats/core_sweep/${item.split}: *retained
    meta:
      each: {row: cores, seed: core_seeds}
      within: {"results/repeats/core_sweep/${item.split}": "{row}/{seed}.safetensors"}
      seed: "{seed}"

  repeat_matched:
    desc: The matched retrain again.
    matrix: *splits
    cmd: python stages/references.py --split ${item.split} --experiment repeat
    deps: [results/digests/repeat_matched.json, *retain, *start]
    params: *retrain_params
    outs:
      - results/repeats/retrain_matched/${item.split}: *retained
    meta:
      each: {seed: matched}
      within: {"results/repeats/retrain_matched/${item.split}": "{seed}.safetensors"}
      seed: "{seed}"
      variant: matched
      optional: [core.recipe.steps, core.recipe.epochs]

  repeat_original:
    desc: Original again.
    matrix: *splits
    cmd: python stages/original.py --split ${item.split} --experiment repeat
    deps: [results/digests/repeat_original.json, *full, *start]
    params: [device, precision, threads, model, train, original]
    outs:
      - results/repeats/original/${item.split}: *sensitive
    meta:
      each: {seed: originals}
      within: {"results/repeats/original/${item.split}": "{seed}.safetensors"}
      shared: true
      sources: [checkpoint]

  repeat_cotrain:
    desc: Co-training again, with a Core of its own.
    matrix: *splits
    cmd: python stages/cotrain.py --split ${item.split} --experiment repeat
    deps: [results/digests/repeat_cotrain.json, *retain, *full, *start, *teachers]
    params: *cotrain_params
    outs:
      - results/repeats/cotrain/${item.split}: *sensitive
    meta:
      each: {seed: cotrainings}
      within:
        results/repeats/cotrain/${item.split}: ["{seed}/core.safetensors", "{seed}/payload.safetensors"]
      seed: "{seed}"

  repeat_consolidate:
    desc: Consolidation again, on the same Core.
    matrix: *splits
    cmd: python stages/consolidate.py --split ${item.split} --experiment repeat
    deps: [results/digests/repeat_consolidate.json, *full, *core, *original]
    params: [device, precision, threads, train, consolidate]
    outs:
      - results/repeats/consolidate/${item.split}: *sensitive
    meta:
      each: {seed: consolidations}
      within: {"results/repeats/consolidate/${item.split}": "{seed}/payload.safetensors"}
      seed: "{seed}"

  # The experiments, on the first split. Each has no jobs unless `experiments` asks for it.

  ablation:
    desc: Co-training with one part changed.
    cmd: python stages/cotrain.py --experiment ablation
    deps: [results/digests/ablation.json, *retain0, *full0, *start, *teachers0]
    params: *cotrain_params
    outs:
      - results/ablation: *sensitive
    meta:
      each: {variant: ablation}
      within: {results/ablation: &pair ["{variant}/core.safetensors", "{variant}/payload.safetensors"]}
      seed: ${split.seeds[0]}

  recipe:
    desc: Core with fewer teachers.
    cmd: python stages/core.py --experiment recipe
    deps: [results/digests/recipe.json, *retain0, *start, *teachers0]
    params: *core_params
    outs:
      - results/recipe: *retained
    meta:
      each: {variant: recipe}
      within: {results/recipe: "{variant}/core.safetensors"}
      seed: ${split.seeds[0]}

  post_hoc:
    desc: Co-training that starts from Original.
    cmd: python stages/post_hoc.py
    deps: [results/digests/post_hoc.json, *retain0, *full0,
           &original0 "results/original/${split.seeds[0]}/original.safetensors"]
    params: [device, precision, threads, model, train, core, cotrain]
    outs:
      - results/post_hoc: *sensitive
    meta: {each: {variant: post_hoc}, within: {results/post_hoc: *pair}, seed: "${split.seeds[0]}"}

  protocols:
    desc: The skewed and the unthinned retain sets.
    cmd: python stages/protocols.py
    deps: [results/digests/protocols.json, *roles0, *full0]
    params: [split.keep]
    outs:
      - results/protocols/split: *sensitive
    meta:
      each: {protocol: protocols}
      within: {results/protocols/split: ["{protocol}/roles.csv", "{protocol}/retain.pack"]}
      seed: ${split.seeds[0]}
      variant: "{protocol}"
      optional: [experiments.skew_identities]

  protocol_teachers:
    desc: Teachers for each of those.
    cmd: python stages/teachers.py --experiment protocols
    deps: [results/digests/protocol_teachers.json, results/protocols/split, *start]
    params: *teacher_params
    outs:
      - results/protocols/teachers: *sensitive
    meta:
      each: {protocol: protocols, seed: teachers}
      within:
        results/protocols/split: "{protocol}/retain.pack"
        results/protocols/teachers: "{protocol}/{seed}.safetensors"
      seed: "{seed}"

  protocol_references:
    desc: A Retrain and references for each of those.
    cmd: python stages/references.py --experiment protocols
    deps: [results/digests/protocol_references.json, results/protocols/split, *start]
    params: *retrain_params
    outs:
      - results/protocols/references: *sensitive
    meta:
      each: {protocol: protocols, seed: retrains}
      within:
        results/protocols/split: "{protocol}/retain.pack"
        results/protocols/references: "{protocol}/{seed}.safetensors"
      seed: "{seed}"

  protocol_cotrain:
    desc: Co-training on each of those.
    cmd: python stages/cotrain.py --experiment protocols
    deps: [results/digests/protocol_cotrain.json, results/protocols/split, *full0, *start,
           results/protocols/teachers]
    params: *cotrain_params
    outs:
      - results/protocols/cotrain: *sensitive
    meta:
      each: {protocol: protocols}
      within:
        results/protocols/split: "{protocol}/retain.pack"
        results/protocols/teachers: "{protocol}"
        results/protocols/cotrain: ["{protocol}/core.safetensors", "{protocol}/payload.safetensors"]
      seed: ${split.seeds[0]}

  # Each model is run over the images once. A line of `map` is a file of scores, and its model.

  score:
    desc: Scores the models of one split.
    matrix: *splits
    cmd: python stages/score.py --split ${item.split}
    deps: [results/digests/score.json, *images, *roles, *baselines, *redrawn, results/violations,
           "results/original/${item.split}", "results/core/${item.split}",
           "results/cotrain/${item.split}", "results/consolidate/${item.split}",
           "results/references/${item.split}", "results/shadows/${item.split}", results/repeats]
    params: &machine [device, precision, threads]
    outs:
      - &scores results/score/${item.split}: *sensitive
    meta:
      shared: true
      map:
        methods/original: original/{split}/original
        methods/core: core/{split}/core
        methods/retrain: references/{split}/retrain
        methods/retrain_matched: references/{split}/retrain_matched
        methods/core_cotrained: cotrain/{split}/core
        methods/full_cotrained: cotrain/{split}/core + cotrain/{split}/payload
        methods/full: core/{split}/core + consolidate/{split}/payload
        methods/{cores}: repeats/core/{split}/{cores}
        methods/{cores}__seed_{core_seeds}: repeats/core_sweep/{split}/{cores}/{core_seeds}
        methods/original__seed_{originals}: repeats/original/{split}/{originals}
        methods/retrain_matched__seed_{matched}: repeats/retrain_matched/{split}/{matched}
        methods/full_cotrained__seed_{cotrainings}:
          repeats/cotrain/{split}/{cotrainings}/core + repeats/cotrain/{split}/{cotrainings}/payload
        methods/full__seed_{consolidations}:
          core/{split}/core + repeats/consolidate/{split}/{consolidations}/payload
        references/{references}: references/{split}/{references}
        shadows/{shadows}: shadows/{split}/{shadows}
        ../${split.seeds[0]}/violations/{violations}_open: violations/{violations}_open
        ../${split.seeds[0]}/violations/{violations}_hidden: violations/{violations}_hidden
        redrawn/{redrawn}: redrawn/{split}/{redrawn}
        baselines/{baselines}: baselines/{split}/{baselines}

  score_experiments:
    desc: Scores the experiments' models.
    cmd: python stages/score.py --split experiments
    deps: [results/digests/score_experiments.json, *images, *roles0, *teachers0, results/ablation,
           results/post_hoc, results/recipe, results/protocols]
    params: *machine
    outs:
      - results/score/experiments: *sensitive
    meta:
      shared: true
      map:
        teachers/{teachers_as_references}/teacher: teachers/${split.seeds[0]}/{teachers_as_references}
        ablation/{ablation}/core: ablation/{ablation}/core
        ablation/{ablation}/full: ablation/{ablation}/core + ablation/{ablation}/payload
        post_hoc/{post_hoc}/core: post_hoc/{post_hoc}/core
        post_hoc/{post_hoc}/full: post_hoc/{post_hoc}/core + post_hoc/{post_hoc}/payload
        recipe/{recipe}/core: recipe/{recipe}/core
        protocol_references/{protocols}/{retrains}:
          protocols/split/{protocols}/roles + protocols/references/{protocols}/{retrains}
        protocol_cotrain/{protocols}/core:
          protocols/split/{protocols}/roles + protocols/cotrain/{protocols}/core
        protocol_cotrain/{protocols}/full:
          protocols/split/{protocols}/roles + protocols/cotrain/{protocols}/core +
          protocols/cotrain/{protocols}/payload

  relearning:
    desc: Teaches each model some of the forgotten people for a few steps, and retrieves the others.
    matrix: *splits
    cmd: python stages/relearning.py --split ${item.split}
    deps: [results/digests/relearning.json, *images, *roles, *original, *core, *baselines,
           "results/consolidate/${item.split}/payload.safetensors", "results/cotrain/${item.split}",
           "results/references/${item.split}", "results/repeats/core/${item.split}"]
    params: [device, precision, threads, train]
    outs:
      - &relearnt results/relearning/${item.split}.json: *sensitive
    meta: {seed: "${item.split}", optional: [relearning]}

  # From scores to numbers.

  attacks:
    desc: The membership attacks, their intervals and the band.
    matrix: *splits
    cmd: python stages/attacks.py --split ${item.split}
    deps: [results/digests/attacks.json, *scores]
    params: [precision, attacks, references.seeds, shadows.seeds]
    outs:
      - results/attacks/${item.split}.json: *aggregate
    meta: {sources: [attack]}

  forgetting_rank:
    desc: Each model's losses on the forgotten images, ranked among the shadows'.
    matrix: *splits
    cmd: python stages/forgetting_rank.py --split ${item.split}
    deps: [results/digests/forgetting_rank.json, *scores]
    params: [precision, references.seeds, shadows.seeds, violations]
    outs:
      - results/forgetting_rank/${item.split}.json: *aggregate
    meta: {optional: [shadows.redrawn]}

  audit:
    desc: The test of the embedding that ships, and what every audit can detect.
    matrix: *splits
    cmd: python stages/audit.py --split ${item.split}
    deps: [results/digests/audit.json, *scores, *relearnt]
    params: [precision, audit, split.request, references.seeds, shadows.seeds, violations]
    outs:
      - results/audit/summary/${item.split}.json: *aggregate
      - results/audit/identities/${item.split}.json: *sensitive
    meta: {seed: "${item.split}", optional: [attacks.confidence, attacks.draws, attacks.seed]}

  experiments:
    desc: The readings of the experiments that are switched on, and the map of the embeddings.
    cmd: python stages/experiments.py
    deps: [results/digests/experiments.json, "results/score/${split.seeds[0]}", results/score/experiments]
    params: [precision, audit]
    outs:
      - &experiments results/experiments/summary.json: *aggregate
    meta:
      seed: ${split.seeds[0]}
      optional: [experiments.references, experiments.ablation, experiments.recipe,
                 experiments.skew, experiments.post_hoc]

  distances:
    desc: Where Core, Full, Original and the ablations lie in the space of weights.
    cmd: python stages/distances.py
    deps: [results/digests/distances.json, *core0, *original0,
           "results/consolidate/${split.seeds[0]}/payload.safetensors",
           "results/cotrain/${split.seeds[0]}", results/ablation]
    params: [precision]
    outs:
      - &distances results/distances/summary.json: *aggregate

  certified_removal:
    desc: Successive requests against a linear head on Core's features.
    cmd: python stages/certified_removal.py
    deps: [results/digests/certified_removal.json,
           "results/score/${split.seeds[0]}/methods/core.safetensors"]
    outs:
      - &removal results/certified_removal/summary.json: *aggregate
    meta: {optional: [certified_removal]}

  # From numbers to what people read.

  figures:
    desc: The figures, and the curves for `dvc plots`.
    cmd: python stages/figures.py
    deps: [results/digests/figures.json, results/attacks, results/forgetting_rank, results/audit/summary,
           results/certify, *isolation, results/release, *experiments, *distances, *removal]
    params: [split.seeds, data.format, data.height, data.width, model.backbone]
    outs:
      - results/figures: *aggregate
      - results/plots: *in_git
    meta:
      sources: [preset]
      optional: [baselines, core_sweep, experiments.payload, model.pretrained, tables.paper,
                 tables.utility_kept]

  report:
    desc: One page that opens with the answer.
    cmd: python stages/report.py
    deps: [results/digests/report.json, results/attacks, results/forgetting_rank, results/audit/summary,
           results/certify, *isolation, results/release, *experiments, *distances, *removal,
           results/figures]
    params: &table_params [tables, split.seeds, data.format, data.height, data.width, model.backbone]
    outs:
      - results/report.html: *aggregate
    meta:
      sources: [preset]
      optional: &shown [baselines, core_sweep, repeats, experiments.payload, model.pretrained]

  tables:
    desc: The tables and the metrics. It waits for the report, so that one target builds everything.
    cmd: python stages/tables.py
    deps: [results/digests/tables.json, results/attacks, results/forgetting_rank, results/audit/summary,
           results/certify, *isolation, results/release, *experiments, *distances, *removal,
           results/report.html]
    params: *table_params
    outs:
      - results/tables: *aggregate
    metrics:
      - results/metrics.json: *in_git
    meta: {sources: [preset], optional: *shown, show: results/tables/main.md}

plots:
  - training:
      title: Training loss
      x: percent
      y:
        results/plots/training.csv: [original, retrain, core, full_cotrained, full]
      x_label: Percent of the run
      y_label: Loss
  - roc:
      title: RMIA on the forgotten images
      x: log10_fpr
      y:
        results/plots/roc.csv: [original, retrain, core, full]
      x_label: log10 of the false positive rate
      y_label: True positive rate
