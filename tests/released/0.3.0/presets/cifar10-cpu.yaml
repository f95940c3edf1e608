# cifar10-cpu: one class deleted from a tenth of CIFAR-10, with a narrow ResNet from scratch.
# A small model for a CPU, not the paper's. docs/data.md says how to obtain the images.

device: auto
precision: portable # portable: the same bytes on every machine. auto: faster, but bound to one kind
threads: 1

data:
  format: cifar10
  root: data/cifar-10-python.tar.gz
  height: 32
  width: 32
  per_class: {train: 500, test: 500}

split:
  seeds: [42]
  request: null
  fraction: 0.1
  keep: all
  controls: 0

model:
  backbone: small_resnet
  task: classification
  pretrained: null
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2470, 0.2435, 0.2616]
  small_resnet: {blocks: [1, 1, 1, 1], width: 16, stem_stride: 2}

train: {batch_size: 64, clip_norm: 5, flip: 0.5, shift: 2, erase: 0}

teachers:
  seeds: [1001]
  recipe: {steps: 1200, lr: 8e-3, weight_decay: 0.05, warmup: 0.2, label_smoothing: 0}

references:
  seeds: [2001, 2002]
  recipe: {steps: 1200, lr: 8e-3, weight_decay: 0.05, warmup: 0.2, label_smoothing: 0}

original:
  seed: 0
  recipe: {steps: 1300, lr: 8e-3, weight_decay: 0.05, warmup: 0.2, label_smoothing: 0}

core:
  recipe: {steps: 1200, lr: 8e-3, weight_decay: 0.05, warmup: 0.2, label_smoothing: 0}
  distill: {loss: relational, targets: cached, weight: 0.15} # teachers from scratch share no basis

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {steps: 200, lr: 2e-4, label_smoothing: 0}

shadows:
  seeds: [3001, 3002]

violations:
  percents: []

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, seed: 0}

tables:
  digits: 3
