# custom: your own images and a deletion request, to a release. docs/guide.md walks through it.
# The model is small enough for a CPU; with a GPU, raise the size, the backbone and the epochs.

research: false # the release alone; `mome research` adds Original, the audits and the report

device: auto
precision: portable # portable: the same bytes on every machine. auto: faster, but bound to one kind
threads: 1

data:
  format: folders # a folder for each identity; or manifest, a CSV or xlsx file
  root: data/photos
  height: 128
  width: 64

split:
  seeds: [42]
  request: data/request.csv # until someone asks: null, with a fraction of 0
  column: null # the request's column, if another could name someone
  absent: [] # requested identities with no images, in quotes; `mome check` says when that is safe
  test_fraction: 0.1 # of the identities, held out to measure retrieval
  fraction: 0.5
  keep: all
  controls: 0

model:
  backbone: resnet18
  pretrained: timm/resnet18.a1_in1k
  mirror: true
  timm: {stages: 3, stripes: 4}

train: {batch_identities: 8, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 4, erase: 0.25}

# Core ends where its teachers' ensemble is, so they help only if each trains about as long as it.
teachers:
  seeds: [] # say, [1001, 1002]
  recipe: {epochs: 15, lr: 5e-3, weight_decay: 0.12}

core:
  recipe: {epochs: 15, lr: 5e-3, weight_decay: 0.12}
  distill: {loss: cosine, targets: cached, weight: 40}

tables:
  digits: 3

# The rest is read only with `research: true`.

references:
  seeds: [2001, 2002, 2003, 2004]
  recipe: {epochs: 15, lr: 5e-3, weight_decay: 0.12}

original:
  seed: 0
  recipe: {epochs: 15, lr: 5e-3, weight_decay: 0.12, label_smoothing: 0}

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {epochs: 2, lr: 2e-4, label_smoothing: 0}

shadows:
  seeds: [3001, 3002, 3003, 3004]

violations:
  percents: []

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, seed: 0}
