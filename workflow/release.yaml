# With `research: false`, dvc.yaml has only the stages in `keep`, and the two below.
keep: [digests, prepare, pretrained, split, teachers, core, release]

stages:
  evaluate:
    desc: Measures Core's retrieval on the test set.
    cmd: python stages/evaluate.py
    deps:
      - results/digests/evaluate.json
      - results/prepare/images.pack
      - results/split/${split.seeds[0]}/roles.csv
      - results/core/${split.seeds[0]}/core.safetensors
    params: [device, precision, threads]
    outs:
      - results/evaluate/test.csv: {type: sensitive, push: false}
      - results/evaluate/core.json: {type: aggregate}
    meta: {needs_forgotten: false, embeds: [query, gallery]}

  tables:
    desc: Writes the table and the metrics. It waits for the release.
    cmd: python stages/summary.py
    deps:
      - results/digests/summary.json
      - results/evaluate/core.json
      - results/release
    params: [tables.digits, data.format, split.seeds]
    outs:
      - results/tables: {type: aggregate}
    metrics:
      - results/metrics.json: {type: aggregate, cache: false}
    meta:
      show: results/tables/main.md
