# quick: generated pedestrians and a small TransReID from scratch. No download; minutes on a laptop.
# Every setting is explained in docs/settings.md.

device: cpu
precision: fp32
threads: 1

data:
  format: generated
  root: data/generated
  height: 16
  width: 8
  generated: {train_identities: 12, test_identities: 2, images: 4, cameras: 2}

split:
  seeds: [42]
  request: null
  fraction: 0.65
  keep: 2
  controls: 0

model:
  backbone: transreid
  pretrained: null
  transreid: {width: 8, depth: 2, heads: 1, patch: 8, stride: 4, parts: 2, shift: 2}
train: {batch_identities: 4, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 1, erase: 0.25}

teachers:
  seeds: [1001]
  recipe: {steps: 3, lr: 3e-3}

references:
  seeds: [2001, 2002]
  recipe: {steps: 3, lr: 3e-3}

original:
  seed: 0
  recipe: {steps: 3, lr: 3e-3, label_smoothing: 0}

core:
  recipe: {steps: 12, lr: 3e-3}
  # Teachers trained from scratch have unrelated bases, so only their relations can be copied.
  distill: {loss: relational, targets: cached, weight: 1}

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {steps: 3, lr: 3e-4, label_smoothing: 0}

shadows:
  seeds: [3001, 3002]

violations:
  percents: []

# These people are so easy to tell apart that ranks saturate, so the audit reads margins.
audit: {permutations: 199, redraws: 2, draws: 99}

attacks: {false_positive_rates: [0.01, 0.001], draws: 20, confidence: 0.95, seed: 0}

tables:
  digits: 3
