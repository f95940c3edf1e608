# market-baselines: a lighter `market-cpu`, with validation identities and a sweep of the baselines.
# A small model for a CPU, not the paper's ViT-B/16. docs/data.md says how to obtain the images.

device: auto
precision: portable # portable: the same bytes on every machine. auto: faster, but bound to one kind
threads: 1

data:
  format: market
  root: data/Market-1501-v15.09.15
  height: 64
  width: 32

split:
  seeds: [44]
  request: null
  fraction: 0.5
  keep: 4
  controls: 0
  validation: 40

model:
  backbone: resnet18
  pretrained: timm/resnet18.a1_in1k
  timm: {stages: 3, stripes: 4}

train: {batch_identities: 8, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 2, erase: 0.25}

teachers:
  seeds: [1001, 1002]
  recipe: {steps: 600, lr: 8e-3, weight_decay: 0.3}

references:
  seeds: [2001, 2002, 2003]
  recipe: {steps: 600, lr: 8e-3, weight_decay: 0.3}

original:
  seed: 0
  recipe: {steps: 6500, lr: 5e-3, weight_decay: 0.12, label_smoothing: 0}

core:
  recipe: {steps: 600, lr: 8e-3, weight_decay: 0.3}
  distill: {loss: cosine, targets: cached, weight: 40}

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {steps: 400, lr: 2e-4, label_smoothing: 0}

shadows:
  seeds: [3001, 3002]

violations:
  percents: []

# The rates and lengths are our choice, for a CPU. Original was trained with AdamW, so these are too.
baselines:
  finetune: {steps: 94, optimizer: adamw, lr: [1e-3, 2e-3, 3e-3]}
  ga: {steps: 24, repair_epochs: 1, optimizer: adamw, lr: [3e-4, 1e-3, 3e-3]}
  neggrad_plus: {steps: 47, optimizer: adamw, lr: [3e-4, 1e-3, 3e-3], retain_weight: 1.0, forget_weight: 0.5}
  salun: {steps: 47, optimizer: adamw, lr: [1e-3, 2e-3, 3e-3], mask: 0.5, forget_weight: 0.5}
  bad_teacher: {steps: 94, optimizer: adamw, lr: [3e-4, 1e-3, 3e-3], label_weight: 0.5}
  lora: {steps: 94, optimizer: adamw, lr: [3e-3, 1e-2, 3e-2], rank: 4, scale: 8}
  ssd: {threshold: [3, 2, 1.5], exponent: 0.7, against: retain}
  scrub: {epochs: 2, max_epochs: 0.07, min_epochs: 0.5, max_rounds: null, optimizer: adamw, lr: [3e-4, 6e-4, 1e-3], label_weight: 1, distill_weight: 1}
  lotus: {steps: 94, lr: [3e-5, 5e-5, 1e-4], alpha: 2, retain_share: 0.3}
  munba: {steps: 47, optimizer: adamw, lr: [1e-4, 3e-4, 1e-3]}
  loft: {steps: 100, lr: 1, energy: [0.95, 0.8, 0.6]}
  zero_rows: {} # a cheat, which the audits must catch

relearning: {steps: 0} # left out, for time

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, seed: 0}

tables:
  digits: 3
