# cifar10-cpu: one class deleted from a tenth of CIFAR-10, with a narrow ResNet from scratch.
# A small model for a CPU, not the paper's. docs/reference/data.md says how to obtain the images.
# yaml-language-server: $schema=workflow/params.schema.json

extends: cifar10

precision: portable # the same bytes on every machine; `auto` is faster, but its results vary between machines

data:
  per_class: {train: 500, test: 500}

model:
  small_resnet: {blocks: [1, 1, 1, 1], width: 16, stem_stride: 2}

train: {batch_size: 64, clip_norm: 5, flip: 0.5, shift: 2, erase: 0}

teachers:
  recipe: {steps: 1200, lr: 8e-3, weight_decay: 0.05, warmup: 0.2, label_smoothing: 0}

references:
  seeds: [2001, 2002]
  recipe: {steps: 1200, lr: 8e-3, weight_decay: 0.05, warmup: 0.2, label_smoothing: 0}

original:
  recipe: {steps: 1300, lr: 8e-3, weight_decay: 0.05, warmup: 0.2, label_smoothing: 0}

core:
  recipe: {steps: 1200, lr: 8e-3, weight_decay: 0.05, warmup: 0.2, label_smoothing: 0}
  distill: {loss: relational, targets: cached, weight: 0.15} # teachers from scratch share no basis

consolidate:
  recipe: {steps: 200, lr: 2e-4, label_smoothing: 0}

shadows:
  seeds: [3001, 3002]

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, seed: 0}

tables:
  paper: !remove

baselines: !remove
