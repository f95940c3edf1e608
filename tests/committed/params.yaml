# A small portable study. The tests build it, and compare its results with the files beside this one.

device: cpu
precision: portable # portable: the same bytes on every machine. auto: faster, but bound to one kind
threads: 1

data:
  format: generated
  root: data/generated
  height: 16
  width: 8
  generated: {train_identities: 20, test_identities: 6, images: 6, cameras: 2, version: 2}

split:
  seeds: [42]
  request: null
  fraction: 0.65
  keep: 4
  controls: 5

model:
  backbone: transreid
  pretrained: null
  transreid: {width: 8, depth: 2, heads: 1, patch: 8, stride: 4, parts: 2, shift: 2}
train: {batch_identities: 4, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 1, erase: 0.25}

teachers:
  seeds: [1001]
  recipe: {steps: 10, lr: 3e-3}

references:
  seeds: [2001, 2002]
  recipe: {steps: 10, lr: 3e-3}

original:
  seed: 0
  recipe: {steps: 10, lr: 3e-3, label_smoothing: 0}

core:
  recipe: {steps: 12, lr: 3e-3}
  distill: {loss: relational, targets: cached, weight: 1}

cotrain: {batches: 1, lr_factor: 2, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {steps: 3, lr: 3e-4, label_smoothing: 0}

shadows:
  seeds: [3001, 3002]

violations:
  percents: [25]

baselines:
  finetune: {epochs: 1, optimizer: adamw, lr: 1e-3}
  ga: {epochs: 1, repair_epochs: 1, optimizer: adamw, lr: 3e-4}
  neggrad_plus: {epochs: 1, optimizer: adamw, lr: 3e-4, retain_weight: 1.0, forget_weight: 0.5}
  salun: {epochs: 1, optimizer: adamw, lr: 1e-3, mask: 0.5, forget_weight: 0.5}
  bad_teacher: {epochs: 1, lr: 1e-3, label_weight: 0.5}
  lora: {epochs: 1, optimizer: adamw, lr: 3e-3, rank: 4, scale: 8}
  ssd: {threshold: 2, exponent: 0.7, against: retain}
  scrub: {epochs: 3, max_epochs: 1, min_epochs: 1, max_rounds: null, optimizer: adamw, lr: 1e-4, label_weight: 1, distill_weight: 1}
  lotus: {epochs: 1, lr: 3e-4, alpha: 2, retain_share: 0.3}
  munba: {epochs: 1, optimizer: adamw, lr: 3e-4}
  loft: {steps: 5, lr: 1, energy: 0.95}
  zero_rows: {}

relearning: {steps: 2}

audit: {permutations: 199, redraws: 2, draws: 99}

attacks: {false_positive_rates: [0.01, 0.001], draws: 20, confidence: 0.95, seed: 0}

tables:
  digits: 3
