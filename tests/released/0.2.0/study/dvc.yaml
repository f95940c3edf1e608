# The stages that lead to a release, written from workflow/research.yaml and workflow/release.yaml.
# `mome research` puts the whole graph back.
stages:
  digests:
    desc: Checks the study, and turns code, data and hardware into files that DVC can watch.
    cmd: python stages/digests.py
    outs:
      - results/digests:
          type: aggregate
          cache: false
    always_changed: true
    meta:
      optional:
        - cluster
        - research
  prepare:
    desc: Lists the images and decodes them once.
    cmd: python stages/prepare.py
    deps:
      - results/digests/prepare.json
    params:
      - data
    outs:
      - results/prepare/manifest.csv:
          type: sensitive
          push: false
      - results/prepare/images.pack:
          type: sensitive
          push: false
    meta:
      sources:
        - images
  pretrained:
    desc: Fetches the weights that every model starts from.
    cmd: python stages/pretrained.py
    deps:
      - results/digests/pretrained.json
    params:
      - model
      - data.height
      - data.width
    outs:
      - results/pretrained/weights.safetensors:
          type: retained
    meta:
      sources:
        - pretrained
  split:
    desc: Gives each image its role in one deletion.
    matrix:
      split: ${split.seeds}
    cmd: python stages/split.py --split ${item.split}
    deps:
      - results/digests/split.json
      - results/prepare/manifest.csv
      - results/prepare/images.pack
    params:
      - split.request
      - split.fraction
      - split.keep
      - split.controls
    outs:
      - results/split/${item.split}/roles.csv:
          type: sensitive
          push: false
      - results/split/${item.split}/retain.csv:
          type: retained
      - results/split/${item.split}/retain.pack:
          type: retained
      - results/split/${item.split}/full.pack:
          type: sensitive
          push: false
    meta:
      seed: ${item.split}
      sources:
        - forgetting
      ledger: true
      optional:
        - split.absent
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
    params:
      - device
      - precision
      - threads
      - model
      - train
      - teachers.recipe
    outs:
      - results/teachers/${item.split}/${item.seed}.safetensors:
          type: retained
    meta:
      seed: ${item.seed}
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
    params:
      - device
      - precision
      - threads
      - model
      - train
      - core
      - teachers.seeds
    outs:
      - results/core/${item.split}/core.safetensors:
          type: retained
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
    params:
      - teachers.seeds
    outs:
      - results/release:
          type: retained
    meta:
      sources:
        - version
      ledger: true
      optional:
        - cotrain.shared_stream
        - cotrain.shared_statistics
        - cotrain.no_isolation
  evaluate:
    desc: Core's retrieval on the test identities.
    cmd: python stages/evaluate.py
    deps:
      - results/digests/evaluate.json
      - results/prepare/images.pack
      - results/split/${split.seeds[0]}/roles.csv
      - results/core/${split.seeds[0]}/core.safetensors
    params:
      - device
      - precision
      - threads
    outs:
      - results/evaluate/test.csv:
          type: sensitive
          push: false
      - results/evaluate/core.json:
          type: aggregate
    meta:
      threads: ${threads}
  tables:
    desc: What people read. It waits for the release.
    cmd: python stages/summary.py
    deps:
      - results/digests/summary.json
      - results/evaluate/core.json
      - results/release
    params:
      - tables.digits
      - data.format
    outs:
      - results/tables:
          type: aggregate
    metrics:
      - results/metrics.json:
          type: aggregate
          cache: false
    meta:
      show: results/tables/main.md
