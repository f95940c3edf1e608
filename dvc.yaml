# The only definition of the graph. DVC runs it as it stands; the Snakefile derives its rules from it.
#
# A script gets its `deps` and `outs` in the order written here, and only the settings in `params`
# and in `meta.optional`, which is for keys that params.yaml may leave out. An output's `type` is
# `retained` (a function of retained data only), `aggregate` (names and depicts no one) or
# `sensitive`.
#
# DVC cannot derive a list from the settings, so a stage with `meta.each` is one stage to DVC and a
# job for each member of a family to everyone else. `meta.within` gives that job's own files inside
# the stage's folders. See docs/architecture.md.

stages:
  digests:
    desc: Checks the study, and turns code, data and hardware into files that DVC can watch.
    cmd: python stages/digests.py
    outs:
      - results/digests: {type: aggregate, cache: false}
    always_changed: true
    meta:
      optional: [cluster, research]

  prepare:
    desc: Lists the images and decodes them once.
    cmd: python stages/prepare.py
    deps:
      - results/digests/prepare.json
    params: [data]
    outs:
      - results/prepare/manifest.csv: {type: sensitive, push: false}
      - results/prepare/images.pack: {type: sensitive, push: false}
    meta:
      sources: [images]

  pretrained:
    desc: Fetches the weights that every model starts from.
    cmd: python stages/pretrained.py
    deps:
      - results/digests/pretrained.json
    params: [model, data.height, data.width]
    outs:
      - results/pretrained/weights.safetensors: {type: retained}
    meta:
      sources: [pretrained]

  split:
    desc: Gives each image its role in one deletion.
    matrix:
      split: ${split.seeds}
    cmd: python stages/split.py --split ${item.split}
    deps:
      - results/digests/split.json
      - results/prepare/manifest.csv
      - results/prepare/images.pack
    params: [split.request, split.fraction, split.keep, split.controls]
    outs:
      - results/split/${item.split}/roles.csv: {type: sensitive, push: false}
      - results/split/${item.split}/retain.csv: {type: retained}
      - results/split/${item.split}/retain.pack: {type: retained}
      - results/split/${item.split}/full.pack: {type: sensitive, push: false}
    meta:
      seed: ${item.split}
      sources: [forgetting]
      ledger: true
      optional:
        - split.absent
        - split.column
        - split.test_fraction
        - split.validation
        - train.batch_identities
        - train.batch_size

  teachers:
    desc: Plain retrains for Core to distil from.
    matrix:
      split: ${split.seeds}
      seed: ${teachers.seeds}
    cmd: python stages/teachers.py --split ${item.split} --seed ${item.seed}
    deps:
      - results/digests/teachers.json
      - results/split/${item.split}/retain.pack
      - results/pretrained/weights.safetensors
    params: [device, precision, threads, model, train, teachers.recipe]
    outs:
      - results/teachers/${item.split}/${item.seed}.safetensors: {type: retained}
    meta:
      seed: ${item.seed}
      threads: ${threads}

  references:
    desc: Plain retrains that calibrate the attacks.
    matrix:
      split: ${split.seeds}
      seed: ${references.seeds}
    cmd: python stages/references.py --split ${item.split} --seed ${item.seed}
    deps:
      - results/digests/references.json
      - results/split/${item.split}/retain.pack
      - results/pretrained/weights.safetensors
    params: [device, precision, threads, model, train, references.recipe]
    outs:
      - results/references/${item.split}/${item.seed}.safetensors: {type: retained}
    meta:
      seed: ${item.seed}
      threads: ${threads}

  references_retrain:
    desc: The Retrain row.
    matrix:
      split: ${split.seeds}
    cmd: python stages/references.py --split ${item.split} --row retrain
    deps:
      - results/digests/references.json
      - results/split/${item.split}/retain.pack
      - results/pretrained/weights.safetensors
    params: [device, precision, threads, model, train, references.recipe]
    outs:
      - results/references/${item.split}/retrain.safetensors: {type: retained}
    meta:
      seed: ${item.split}
      threads: ${threads}

  references_matched:
    desc: A retrain with Core's number of updates and no teachers.
    matrix:
      split: ${split.seeds}
    cmd: python stages/references.py --split ${item.split} --row retrain_matched
    deps:
      - results/digests/references.json
      - results/split/${item.split}/retain.pack
      - results/pretrained/weights.safetensors
    params: [device, precision, threads, model, train, references.recipe]
    outs:
      - results/references/${item.split}/retrain_matched.safetensors: {type: retained}
    meta:
      seed: ${item.split}
      variant: matched
      optional: [core.recipe.steps, core.recipe.epochs]
      threads: ${threads}

  original:
    desc: The model that forgets nothing.
    matrix:
      split: ${split.seeds}
    cmd: python stages/original.py --split ${item.split}
    deps:
      - results/digests/original.json
      - results/split/${item.split}/full.pack
      - results/pretrained/weights.safetensors
    params: [device, precision, threads, model, train, original]
    outs:
      - results/original/${item.split}/original.safetensors: {type: sensitive, push: false}
    meta:
      sources: [checkpoint]
      optional: [data.format, data.height, data.width]
      threads: ${threads}

  core:
    desc: Step 1 alone, from the retain set and its teachers.
    matrix:
      split: ${split.seeds}
    cmd: python stages/core.py --split ${item.split}
    deps:
      - results/digests/core.json
      - results/split/${item.split}/retain.pack
      - results/pretrained/weights.safetensors
      - results/teachers/${item.split}
    params: [device, precision, threads, model, train, core, teachers.seeds]
    outs:
      - results/core/${item.split}/core.safetensors: {type: retained}
    meta:
      seed: ${item.split}
      threads: ${threads}

  shadows:
    desc: Core's procedure under other seeds.
    matrix:
      split: ${split.seeds}
      seed: ${shadows.seeds}
    cmd: python stages/shadows.py --split ${item.split} --seed ${item.seed}
    deps:
      - results/digests/shadows.json
      - results/split/${item.split}/retain.pack
      - results/pretrained/weights.safetensors
      - results/teachers/${item.split}
    params: [device, precision, threads, model, train, core, teachers.seeds]
    outs:
      - results/shadows/${item.split}/${item.seed}.safetensors: {type: retained}
    meta:
      seed: ${item.seed}
      threads: ${threads}

  cotrain:
    desc: Steps 1 and 2 together; gives Core again, and the light payload.
    matrix:
      split: ${split.seeds}
    cmd: python stages/cotrain.py --split ${item.split}
    deps:
      - results/digests/cotrain.json
      - results/split/${item.split}/retain.pack
      - results/split/${item.split}/full.pack
      - results/pretrained/weights.safetensors
      - results/teachers/${item.split}
    params: [device, precision, threads, model, train, core, cotrain, teachers.seeds]
    outs:
      - results/cotrain/${item.split}/core.safetensors: {type: sensitive, push: false}
      - results/cotrain/${item.split}/payload.safetensors: {type: sensitive, push: false}
    meta:
      seed: ${item.split}
      threads: ${threads}

  consolidate:
    desc: The dense payload that makes Full.
    matrix:
      split: ${split.seeds}
    cmd: python stages/consolidate.py --split ${item.split}
    deps:
      - results/digests/consolidate.json
      - results/split/${item.split}/full.pack
      - results/core/${item.split}/core.safetensors
      - results/original/${item.split}/original.safetensors
    params: [device, precision, threads, train, consolidate]
    outs:
      - results/consolidate/${item.split}/payload.safetensors: {type: sensitive, push: false}
    meta:
      seed: ${item.split}
      threads: ${threads}

  release:
    desc: What ships, for the first split. It descends from retained data only.
    cmd: python stages/release.py
    deps:
      - results/digests/release.json
      - results/core/${split.seeds[0]}/core.safetensors
      - results/teachers/${split.seeds[0]}
      - results/split/${split.seeds[0]}/retain.pack
    params: [teachers.seeds]
    outs:
      - results/release: {type: retained}
    meta:
      sources: [version]
      ledger: true
      optional: [cotrain.shared_stream, cotrain.shared_statistics, cotrain.no_isolation]

  certify:
    desc: Fails the build unless the co-trained Core is the same bytes as Core.
    matrix:
      split: ${split.seeds}
    cmd: python stages/certify.py --split ${item.split}
    deps:
      - results/digests/certify.json
      - results/core/${item.split}/core.safetensors
      - results/cotrain/${item.split}/core.safetensors
    params: [cotrain]
    outs:
      - results/certify/${item.split}.json: {type: aggregate}

  isolation:
    desc: Perturbs the forget side of short co-trainings, channel by channel.
    cmd: python stages/isolation.py
    deps:
      - results/digests/isolation.json
      - results/split/${split.seeds[0]}/retain.pack
      - results/split/${split.seeds[0]}/full.pack
      - results/pretrained/weights.safetensors
      - results/teachers/${split.seeds[0]}
    params: [device, precision, threads, model, train, core, cotrain, teachers.seeds]
    outs:
      - results/isolation/channels.json: {type: aggregate}
    meta:
      seed: ${split.seeds[0]}
      threads: ${threads}

  plant:
    desc: A violator's training set, for the first split.
    matrix:
      percent: ${violations.percents}
    cmd: python stages/plant.py --percent ${item.percent}
    deps:
      - results/digests/plant.json
      - results/split/${split.seeds[0]}/roles.csv
      - results/split/${split.seeds[0]}/full.pack
    params: [split.keep]
    outs:
      - results/plant/${item.percent}.pack: {type: sensitive, push: false}
    meta:
      seed: ${split.seeds[0]}
      variant: ${item.percent}

  violations:
    desc: Core's procedure on a planted set; saved again with the kept identities' rows dropped.
    matrix:
      percent: ${violations.percents}
    cmd: python stages/violations.py --percent ${item.percent}
    deps:
      - results/digests/violations.json
      - results/plant/${item.percent}.pack
      - results/split/${split.seeds[0]}/retain.csv
      - results/pretrained/weights.safetensors
      - results/teachers/${split.seeds[0]}
    params: [device, precision, threads, model, train, core, teachers.seeds]
    outs:
      - results/violations/${item.percent}_open.safetensors: {type: sensitive, push: false}
      - results/violations/${item.percent}_hidden.safetensors: {type: sensitive, push: false}
    meta:
      seed: ${split.seeds[0]}
      threads: ${threads}

  redrawn:
    desc: Shadows that each delete classes of their own drawing.
    matrix:
      split: ${split.seeds}
    cmd: python stages/redrawn.py --split ${item.split}
    deps:
      - results/digests/redrawn.json
      - results/split/${item.split}/full.pack
      - results/pretrained/weights.safetensors
    params: [device, precision, threads, model, train, core, teachers]
    outs:
      - results/redrawn/${item.split}: {type: sensitive, push: false}
    meta:
      each: {seed: redrawn}
      within:
        results/redrawn/${item.split}: "{seed}.safetensors"
      seed: "{seed}"
      optional: [split.fraction, split.keep, split.controls, split.validation]
      threads: ${threads}

  baselines:
    desc: Methods that unlearn from Original, at each point of their sweeps.
    matrix:
      split: ${split.seeds}
    cmd: python stages/baselines.py --split ${item.split}
    deps:
      - results/digests/baselines.json
      - results/split/${item.split}/roles.csv
      - results/split/${item.split}/full.pack
      - results/original/${item.split}/original.safetensors
    params: [device, precision, threads, train]
    outs:
      - results/baselines/${item.split}: {type: sensitive, push: false}
    meta:
      each: {row: baselines}
      within:
        results/baselines/${item.split}: "{row}.safetensors"
      seed: ${item.split}
      sources: [method]
      optional: [baselines]
      threads: ${threads}

  ablation:
    desc: Co-training with one part changed.
    cmd: python stages/cotrain.py --experiment ablation
    deps:
      - results/digests/ablation.json
      - results/split/${split.seeds[0]}/retain.pack
      - results/split/${split.seeds[0]}/full.pack
      - results/pretrained/weights.safetensors
      - results/teachers/${split.seeds[0]}
    params: [device, precision, threads, model, train, core, cotrain, teachers.seeds]
    outs:
      - results/ablation: {type: sensitive, push: false}
    meta:
      each: {variant: ablation}
      within:
        results/ablation: ["{variant}/core.safetensors", "{variant}/payload.safetensors"]
      seed: ${split.seeds[0]}
      threads: ${threads}

  recipe:
    desc: Core with fewer teachers.
    cmd: python stages/core.py --experiment recipe
    deps:
      - results/digests/recipe.json
      - results/split/${split.seeds[0]}/retain.pack
      - results/pretrained/weights.safetensors
      - results/teachers/${split.seeds[0]}
    params: [device, precision, threads, model, train, core, teachers.seeds]
    outs:
      - results/recipe: {type: retained}
    meta:
      each: {variant: recipe}
      within:
        results/recipe: "{variant}/core.safetensors"
      seed: ${split.seeds[0]}
      threads: ${threads}

  post_hoc:
    desc: Co-training that starts from Original.
    cmd: python stages/post_hoc.py
    deps:
      - results/digests/post_hoc.json
      - results/split/${split.seeds[0]}/retain.pack
      - results/split/${split.seeds[0]}/full.pack
      - results/original/${split.seeds[0]}/original.safetensors
    params: [device, precision, threads, model, train, core, cotrain]
    outs:
      - results/post_hoc: {type: sensitive, push: false}
    meta:
      each: {variant: post_hoc}
      within:
        results/post_hoc: ["{variant}/core.safetensors", "{variant}/payload.safetensors"]
      seed: ${split.seeds[0]}
      threads: ${threads}

  protocols:
    desc: The skewed and the unthinned retain sets.
    cmd: python stages/protocols.py
    deps:
      - results/digests/protocols.json
      - results/split/${split.seeds[0]}/roles.csv
      - results/split/${split.seeds[0]}/full.pack
    params: [split.keep]
    outs:
      - results/protocols/split: {type: sensitive, push: false}
    meta:
      each: {protocol: protocols}
      within:
        results/protocols/split: ["{protocol}/roles.csv", "{protocol}/retain.pack"]
      seed: ${split.seeds[0]}
      variant: "{protocol}"
      optional: [experiments.skew_identities]

  protocol_teachers:
    desc: Teachers for each of those.
    cmd: python stages/teachers.py --experiment protocols
    deps:
      - results/digests/protocol_teachers.json
      - results/protocols/split
      - results/pretrained/weights.safetensors
    params: [device, precision, threads, model, train, teachers.recipe]
    outs:
      - results/protocols/teachers: {type: sensitive, push: false}
    meta:
      each: {protocol: protocols, seed: teachers}
      within:
        results/protocols/split: "{protocol}/retain.pack"
        results/protocols/teachers: "{protocol}/{seed}.safetensors"
      seed: "{seed}"
      threads: ${threads}

  protocol_references:
    desc: A Retrain and references for each of those.
    cmd: python stages/references.py --experiment protocols
    deps:
      - results/digests/protocol_references.json
      - results/protocols/split
      - results/pretrained/weights.safetensors
    params: [device, precision, threads, model, train, references.recipe]
    outs:
      - results/protocols/references: {type: sensitive, push: false}
    meta:
      each: {protocol: protocols, seed: retrains}
      within:
        results/protocols/split: "{protocol}/retain.pack"
        results/protocols/references: "{protocol}/{seed}.safetensors"
      seed: "{seed}"
      threads: ${threads}

  protocol_cotrain:
    desc: Co-training on each of those.
    cmd: python stages/cotrain.py --experiment protocols
    deps:
      - results/digests/protocol_cotrain.json
      - results/protocols/split
      - results/split/${split.seeds[0]}/full.pack
      - results/pretrained/weights.safetensors
      - results/protocols/teachers
    params: [device, precision, threads, model, train, core, cotrain, teachers.seeds]
    outs:
      - results/protocols/cotrain: {type: sensitive, push: false}
    meta:
      each: {protocol: protocols}
      within:
        results/protocols/split: "{protocol}/retain.pack"
        results/protocols/teachers: "{protocol}"
        results/protocols/cotrain: ["{protocol}/core.safetensors", "{protocol}/payload.safetensors"]
      seed: ${split.seeds[0]}
      threads: ${threads}

  score:
    desc: Runs Original and Core over every image.
    matrix:
      split: ${split.seeds}
      model: [original, core]
    cmd: python stages/score.py --split ${item.split} --model ${item.model}
    deps:
      - results/digests/score.json
      - results/prepare/images.pack
      - results/split/${item.split}/roles.csv
      - results/${item.model}/${item.split}/${item.model}.safetensors
    params: [device, precision, threads]
    outs:
      - results/score/${item.split}/methods/${item.model}.safetensors: {type: sensitive, push: false}
    meta:
      threads: ${threads}

  score_retrains:
    desc: Runs the Retrain rows over every image.
    matrix:
      split: ${split.seeds}
      model: [retrain, retrain_matched]
    cmd: python stages/score.py --split ${item.split} --model ${item.model}
    deps:
      - results/digests/score.json
      - results/prepare/images.pack
      - results/split/${item.split}/roles.csv
      - results/references/${item.split}/${item.model}.safetensors
    params: [device, precision, threads]
    outs:
      - results/score/${item.split}/methods/${item.model}.safetensors: {type: sensitive, push: false}
    meta:
      threads: ${threads}

  score_core_cotrained:
    desc: Runs the co-trained Core; costs nothing when it is Core's bytes.
    matrix:
      split: ${split.seeds}
    cmd: python stages/score.py --split ${item.split} --model core_cotrained
    deps:
      - results/digests/score.json
      - results/prepare/images.pack
      - results/split/${item.split}/roles.csv
      - results/cotrain/${item.split}/core.safetensors
    params: [device, precision, threads]
    outs:
      - results/score/${item.split}/methods/core_cotrained.safetensors: {type: sensitive, push: false}
    meta:
      threads: ${threads}

  score_full_cotrained:
    desc: Runs Full as co-training left it.
    matrix:
      split: ${split.seeds}
    cmd: python stages/score.py --split ${item.split} --model full_cotrained
    deps:
      - results/digests/score.json
      - results/prepare/images.pack
      - results/split/${item.split}/roles.csv
      - results/cotrain/${item.split}/core.safetensors
      - results/cotrain/${item.split}/payload.safetensors
    params: [device, precision, threads]
    outs:
      - results/score/${item.split}/methods/full_cotrained.safetensors: {type: sensitive, push: false}
    meta:
      threads: ${threads}

  score_full:
    desc: Runs Full.
    matrix:
      split: ${split.seeds}
    cmd: python stages/score.py --split ${item.split} --model full
    deps:
      - results/digests/score.json
      - results/prepare/images.pack
      - results/split/${item.split}/roles.csv
      - results/core/${item.split}/core.safetensors
      - results/consolidate/${item.split}/payload.safetensors
    params: [device, precision, threads]
    outs:
      - results/score/${item.split}/methods/full.safetensors: {type: sensitive, push: false}
    meta:
      threads: ${threads}

  score_references:
    desc: Runs the references.
    matrix:
      split: ${split.seeds}
      seed: ${references.seeds}
    cmd: python stages/score.py --split ${item.split} --model references --seed ${item.seed}
    deps:
      - results/digests/score.json
      - results/prepare/images.pack
      - results/split/${item.split}/roles.csv
      - results/references/${item.split}/${item.seed}.safetensors
    params: [device, precision, threads]
    outs:
      - results/score/${item.split}/references/${item.seed}.safetensors: {type: sensitive, push: false}
    meta:
      threads: ${threads}

  score_shadows:
    desc: Runs the shadows.
    matrix:
      split: ${split.seeds}
      seed: ${shadows.seeds}
    cmd: python stages/score.py --split ${item.split} --model shadows --seed ${item.seed}
    deps:
      - results/digests/score.json
      - results/prepare/images.pack
      - results/split/${item.split}/roles.csv
      - results/shadows/${item.split}/${item.seed}.safetensors
    params: [device, precision, threads]
    outs:
      - results/score/${item.split}/shadows/${item.seed}.safetensors: {type: sensitive, push: false}
    meta:
      threads: ${threads}

  score_violations:
    desc: Runs the violators.
    matrix:
      percent: ${violations.percents}
      rows: [open, hidden]
    cmd: python stages/score.py --model violations --percent ${item.percent} --rows ${item.rows}
    deps:
      - results/digests/score.json
      - results/prepare/images.pack
      - results/split/${split.seeds[0]}/roles.csv
      - results/violations/${item.percent}_${item.rows}.safetensors
    params: [device, precision, threads]
    outs:
      - results/score/${split.seeds[0]}/violations/${item.percent}_${item.rows}.safetensors:
          {type: sensitive, push: false}
    meta:
      threads: ${threads}

  score_redrawn:
    desc: Runs the shadows that drew their own classes.
    matrix:
      split: ${split.seeds}
    cmd: python stages/score.py --split ${item.split} --model redrawn
    deps:
      - results/digests/score_redrawn.json
      - results/prepare/images.pack
      - results/split/${item.split}/roles.csv
      - results/redrawn/${item.split}
    params: [device, precision, threads]
    outs:
      - results/score/${item.split}/redrawn: {type: sensitive, push: false}
    meta:
      each: {seed: redrawn}
      within:
        results/redrawn/${item.split}: "{seed}.safetensors"
        results/score/${item.split}/redrawn: "{seed}.safetensors"
      threads: ${threads}

  score_baselines:
    desc: Runs the baselines.
    matrix:
      split: ${split.seeds}
    cmd: python stages/score.py --split ${item.split} --model baselines
    deps:
      - results/digests/score_baselines.json
      - results/prepare/images.pack
      - results/split/${item.split}/roles.csv
      - results/baselines/${item.split}
    params: [device, precision, threads]
    outs:
      - results/score/${item.split}/baselines: {type: sensitive, push: false}
    meta:
      each: {row: baselines}
      within:
        results/baselines/${item.split}: "{row}.safetensors"
        results/score/${item.split}/baselines: "{row}.safetensors"
      threads: ${threads}

  score_teachers:
    desc: Runs the teachers, to serve as a second family of references.
    cmd: python stages/score.py --experiment references
    deps:
      - results/digests/score_teachers.json
      - results/prepare/images.pack
      - results/split/${split.seeds[0]}/roles.csv
      - results/teachers/${split.seeds[0]}
    params: [device, precision, threads]
    outs:
      - results/score/experiments/teachers: {type: sensitive, push: false}
    meta:
      each: {seed: teachers_as_references}
      within:
        results/teachers/${split.seeds[0]}: "{seed}.safetensors"
        results/score/experiments/teachers: "{seed}/teacher.safetensors"
      threads: ${threads}

  score_ablation:
    desc: Runs Core and Full of each ablation.
    cmd: python stages/score.py --experiment ablation
    deps:
      - results/digests/score_ablation.json
      - results/prepare/images.pack
      - results/split/${split.seeds[0]}/roles.csv
      - results/ablation
    params: [device, precision, threads]
    outs:
      - results/score/experiments/ablation: {type: sensitive, push: false}
    meta:
      each: {variant: ablation}
      within:
        results/ablation: ["{variant}/core.safetensors", "{variant}/payload.safetensors"]
        results/score/experiments/ablation: ["{variant}/core.safetensors", "{variant}/full.safetensors"]
      threads: ${threads}

  score_post_hoc:
    desc: Runs Core and Full of each retrofit.
    cmd: python stages/score.py --experiment post_hoc
    deps:
      - results/digests/score_post_hoc.json
      - results/prepare/images.pack
      - results/split/${split.seeds[0]}/roles.csv
      - results/post_hoc
    params: [device, precision, threads]
    outs:
      - results/score/experiments/post_hoc: {type: sensitive, push: false}
    meta:
      each: {variant: post_hoc}
      within:
        results/post_hoc: ["{variant}/core.safetensors", "{variant}/payload.safetensors"]
        results/score/experiments/post_hoc: ["{variant}/core.safetensors", "{variant}/full.safetensors"]
      threads: ${threads}

  score_recipe:
    desc: Runs the Cores with fewer teachers.
    cmd: python stages/score.py --experiment recipe
    deps:
      - results/digests/score_recipe.json
      - results/prepare/images.pack
      - results/split/${split.seeds[0]}/roles.csv
      - results/recipe
    params: [device, precision, threads]
    outs:
      - results/score/experiments/recipe: {type: sensitive, push: false}
    meta:
      each: {variant: recipe}
      within:
        results/recipe: "{variant}/core.safetensors"
        results/score/experiments/recipe: "{variant}/core.safetensors"
      threads: ${threads}

  score_protocol_references:
    desc: Runs each protocol's Retrain and references.
    cmd: python stages/score.py --experiment protocol_references
    deps:
      - results/digests/score_protocol_references.json
      - results/prepare/images.pack
      - results/protocols/split
      - results/protocols/references
    params: [device, precision, threads]
    outs:
      - results/score/experiments/protocol_references: {type: sensitive, push: false}
    meta:
      each: {protocol: protocols, seed: retrains}
      within:
        results/protocols/split: "{protocol}/roles.csv"
        results/protocols/references: "{protocol}/{seed}.safetensors"
        results/score/experiments/protocol_references: "{protocol}/{seed}.safetensors"
      threads: ${threads}

  score_protocol_cotrain:
    desc: Runs each protocol's Core and Full.
    cmd: python stages/score.py --experiment protocol_cotrain
    deps:
      - results/digests/score_protocol_cotrain.json
      - results/prepare/images.pack
      - results/protocols/split
      - results/protocols/cotrain
    params: [device, precision, threads]
    outs:
      - results/score/experiments/protocol_cotrain: {type: sensitive, push: false}
    meta:
      each: {protocol: protocols}
      within:
        results/protocols/split: "{protocol}/roles.csv"
        results/protocols/cotrain: ["{protocol}/core.safetensors", "{protocol}/payload.safetensors"]
        results/score/experiments/protocol_cotrain: ["{protocol}/core.safetensors", "{protocol}/full.safetensors"]
      threads: ${threads}

  attacks:
    desc: The membership attacks, their intervals and the band.
    matrix:
      split: ${split.seeds}
    cmd: python stages/attacks.py --split ${item.split}
    deps:
      - results/digests/attacks.json
      - results/score/${item.split}
    params: [attacks, references.seeds, shadows.seeds]
    outs:
      - results/attacks/${item.split}.json: {type: aggregate}

  forgetting_rank:
    desc: Each model's losses on the forgotten images, ranked among the shadows'.
    matrix:
      split: ${split.seeds}
    cmd: python stages/forgetting_rank.py --split ${item.split}
    deps:
      - results/digests/forgetting_rank.json
      - results/score/${item.split}
    params: [references.seeds, shadows.seeds, violations]
    outs:
      - results/forgetting_rank/${item.split}.json: {type: aggregate}
    meta:
      optional: [shadows.redrawn]

  audit:
    desc: The test of the embedding that ships, and what every audit can detect.
    matrix:
      split: ${split.seeds}
    cmd: python stages/audit.py --split ${item.split}
    deps:
      - results/digests/audit.json
      - results/score/${item.split}
    params: [audit, split.request, references.seeds, shadows.seeds, violations]
    outs:
      - results/audit/summary/${item.split}.json: {type: aggregate}
      - results/audit/identities/${item.split}.json: {type: sensitive, push: false}
    meta:
      seed: ${item.split}

  experiments:
    desc: The readings of the experiments that are switched on, and the map of the embeddings.
    cmd: python stages/experiments.py
    deps:
      - results/digests/experiments.json
      - results/score/${split.seeds[0]}
      - results/score/experiments
    params: [audit]
    outs:
      - results/experiments/summary.json: {type: aggregate}
    meta:
      seed: ${split.seeds[0]}
      optional:
        - experiments.references
        - experiments.ablation
        - experiments.recipe
        - experiments.skew
        - experiments.post_hoc

  distances:
    desc: Where Core, Full, Original and the ablations lie in the space of weights.
    cmd: python stages/distances.py
    deps:
      - results/digests/distances.json
      - results/core/${split.seeds[0]}/core.safetensors
      - results/original/${split.seeds[0]}/original.safetensors
      - results/consolidate/${split.seeds[0]}/payload.safetensors
      - results/cotrain/${split.seeds[0]}/core.safetensors
      - results/cotrain/${split.seeds[0]}/payload.safetensors
      - results/ablation
    outs:
      - results/distances/summary.json: {type: aggregate}

  certified_removal:
    desc: Successive requests against a linear head on Core's features.
    cmd: python stages/certified_removal.py
    deps:
      - results/digests/certified_removal.json
      - results/score/${split.seeds[0]}/methods/core.safetensors
    outs:
      - results/certified_removal/summary.json: {type: aggregate}
    meta:
      optional: [certified_removal]

  figures:
    desc: The figures, and the curves for `dvc plots`.
    cmd: python stages/figures.py
    deps:
      - results/digests/figures.json
      - results/attacks
      - results/forgetting_rank
      - results/audit/summary
      - results/certify
      - results/isolation/channels.json
      - results/release
      - results/experiments/summary.json
      - results/distances/summary.json
      - results/certified_removal/summary.json
    params: [split.seeds, data.format, data.height, data.width, model.backbone]
    outs:
      - results/figures: {type: aggregate}
      - results/plots: {type: aggregate, cache: false}
    meta:
      sources: [preset]
      optional: [baselines, experiments.payload, model.pretrained, tables.paper, tables.utility_kept]

  report:
    desc: One page that opens with the answer.
    cmd: python stages/report.py
    deps:
      - results/digests/report.json
      - results/attacks
      - results/forgetting_rank
      - results/audit/summary
      - results/certify
      - results/isolation/channels.json
      - results/release
      - results/experiments/summary.json
      - results/distances/summary.json
      - results/certified_removal/summary.json
      - results/figures
    params: [tables, split.seeds, data.format, data.height, data.width, model.backbone]
    outs:
      - results/report.html: {type: aggregate}
    meta:
      sources: [preset]
      optional: [baselines, experiments.payload, model.pretrained]

  tables:
    desc: What people read. It waits for the report, so that one target builds everything.
    cmd: python stages/tables.py
    deps:
      - results/digests/tables.json
      - results/attacks
      - results/forgetting_rank
      - results/audit/summary
      - results/certify
      - results/isolation/channels.json
      - results/release
      - results/experiments/summary.json
      - results/distances/summary.json
      - results/certified_removal/summary.json
      - results/report.html
    params: [tables, split.seeds, data.format, data.height, data.width, model.backbone]
    outs:
      - results/tables: {type: aggregate}
    metrics:
      - results/metrics.json: {type: aggregate, cache: false}
    meta:
      sources: [preset]
      optional: [baselines, experiments.payload, model.pretrained]
      show: results/tables/main.md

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
