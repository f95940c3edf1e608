# custom: your own images and a deletion request, to a release. docs/operator/guide.md walks through it.
# The model is small enough for a CPU; with a GPU, raise the size, the backbone and the epochs.
# yaml-language-server: $schema=workflow/params.schema.json

research: false # the release alone; `mome research` adds Original, the audits and the report

device: auto
precision: portable # the same bytes on every machine; `auto` is faster, but its results vary between machines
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
  backbone: transreid
  # timm's ViT-Tiny is under Apache 2.0, and was trained on ImageNet, whose terms are non-commercial.
  pretrained: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k@7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
  # camera_weight is 0 so that the model embeds a photo without being told its camera.
  transreid: {width: 192, depth: 12, heads: 3, patch: 16, stride: 12, drop_path: 0, camera_weight: 0, parts: 4, shift: 5}

train: {batch_identities: 8, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 4, erase: 0.25}

# Core becomes about as accurate as its teachers' ensemble, so they help only if each trains as long as Core.
teachers:
  seeds: [] # say, [1001, 1002]
  recipe: {epochs: 8, lr: 2.5e-4, warmup: 0.1, triplet_weight: 0.3, label_smoothing: 0}

core:
  recipe: {epochs: 8, lr: 2.5e-4, warmup: 0.1, triplet_weight: 0.3, label_smoothing: 0}
  distill: {loss: cosine, targets: cached, weight: 40}

tables:
  digits: 3

# The rest is read only with `research: true`.
references:
  seeds: [2001, 2002, 2003, 2004]
  recipe: {epochs: 8, lr: 2.5e-4, warmup: 0.1, triplet_weight: 0.3, label_smoothing: 0}

original:
  seed: 0
  recipe: {epochs: 8, lr: 2.5e-4, warmup: 0.1, triplet_weight: 0.3, label_smoothing: 0}

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {epochs: 1, lr: 3e-5, triplet_weight: 0.3, label_smoothing: 0}

shadows:
  seeds: [3001, 3002, 3003, 3004]

violations:
  percents: []

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, seed: 0}
