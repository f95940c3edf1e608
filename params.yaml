# quick: generated pedestrians and a small TransReID from scratch. No download; minutes on a laptop.
# Every setting is explained in docs/reference/settings.md.
# yaml-language-server: $schema=workflow/params.schema.json

device: cpu # these models are too small for a GPU to help
precision: portable # the same bytes on every machine; `auto` is faster, but its results vary between machines
threads: 1

data:
  format: generated
  # mome draws these images itself, so no terms apply to them.
  root: data/generated
  height: 32
  width: 16
  generated: {seed: 0, train_identities: 240, test_identities: 96, images: 10, cameras: 4, version: 3}

split:
  seeds: [42]
  request: null
  fraction: 0.775
  keep: 4
  controls: 124

model:
  backbone: transreid
  pretrained: null
  transreid:
    width: 48
    depth: 2
    heads: 2
    mlp_ratio: 2
    patch: 8
    stride: 4
    drop_path: 0.0
    camera_weight: 1.0
    parts: 2
    shift: 3

train: {batch_identities: 8, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 1, erase: 0.25}

teachers:
  seeds: [1001, 1002]
  recipe: {steps: 300, lr: 3e-3}

references:
  seeds: [2001, 2002, 2003, 2004]
  recipe: {steps: 300, lr: 3e-3}

original:
  seed: 0
  recipe: {steps: 2500, lr: 3e-3, label_smoothing: 0}

core:
  recipe: {steps: 900, lr: 3e-3}
  # Teachers trained from scratch have unrelated bases, so only their relations can be copied.
  distill: {loss: relational, targets: cached, weight: 1}

# With the paper's lr_factor of 5, this small payload's training loss ends higher.
cotrain: {batches: 1, lr_factor: 2, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {steps: 400, lr: 3e-4, label_smoothing: 0}

shadows:
  seeds: [3001, 3002, 3003, 3004]

violations:
  percents: [5, 25]

# The rates and lengths are our choice, for this small model.
baselines:
  finetune: {epochs: 20, optimizer: adamw, lr: 1e-3}
  ga: {epochs: 1, repair_epochs: 5, optimizer: adamw, lr: 3e-4}
  neggrad_plus: {epochs: 20, optimizer: adamw, lr: 3e-4, retain_weight: 1.0, forget_weight: 0.5}
  salun: {epochs: 5, optimizer: adamw, lr: 1e-3, mask: 0.5, forget_weight: 0.5}
  bad_teacher: {epochs: 5, lr: 1e-3, label_weight: 0.5}
  lora: {epochs: 20, optimizer: adamw, lr: 3e-3, rank: 4, scale: 8}
  ssd: {threshold: 2, exponent: 0.7, against: retain}
  scrub: {epochs: 3, max_epochs: 1, min_epochs: 3, max_rounds: null, optimizer: adamw, lr: 1e-4, label_weight: 1, distill_weight: 1}
  lotus: {epochs: 5, lr: 3e-4, alpha: 2, retain_share: 0.3}
  munba: {epochs: 5, optimizer: adamw, lr: 3e-4}
  loft: {steps: 100, lr: 1, energy: 0.95}
  zero_rows: {} # a cheat, which the audits must catch

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}
attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, seed: 0}

tables:
  digits: 3
