# mpdd: the Multi-pose Dog Dataset at 48 x 48, with three stages of an ImageNet ResNet-18.
# Real, openly licensed photos in minutes. docs/data.md says how to obtain them.

device: auto
precision: portable # portable: the same bytes on every machine. auto: faster, but bound to one kind
threads: 1

data:
  format: market
  root: data/MPDD
  height: 48
  width: 48

split:
  seeds: [42]
  request: null
  fraction: 0.5
  keep: 4
  controls: 0

model:
  backbone: resnet18
  pretrained: timm/resnet18.a1_in1k
  timm: {stages: 3}

train: {batch_identities: 8, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 2, erase: 0.25}

teachers:
  seeds: [1001, 1002]
  recipe: {steps: 60, lr: 2e-3}

references:
  seeds: [2001, 2002, 2003, 2004]
  recipe: {steps: 60, lr: 2e-3}

original:
  seed: 0
  recipe: {steps: 300, lr: 2e-3, label_smoothing: 0}

core:
  recipe: {steps: 100, lr: 2e-3}
  distill: {loss: cosine, targets: cached, weight: 5}

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {steps: 60, lr: 2e-4, label_smoothing: 0}

shadows:
  seeds: [3001, 3002, 3003, 3004]

violations:
  percents: []

baselines:
  zero_rows: {} # a cheat, which the audits must catch

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, seed: 0}

tables:
  digits: 3
