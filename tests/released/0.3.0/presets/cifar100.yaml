# cifar100: a tenth of CIFAR-100's classes deleted from a ResNet-18, for the paper's Table 3.
# The paper gives no recipe, so this one is our choice.

device: auto
precision: auto # bf16 where the device has instructions for it, else fp32
threads: 1

data:
  format: cifar100
  root: data/cifar-100-python.tar.gz
  height: 32
  width: 32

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
  mean: [0.5071, 0.4866, 0.4409]
  std: [0.2673, 0.2564, 0.2762]
  small_resnet: {blocks: [2, 2, 2, 2], width: 64}

train: {batch_size: 128, clip_norm: 5, flip: 0.5, shift: 4, erase: 0}

teachers:
  seeds: [1001]
  recipe: {epochs: 200, optimizer: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-4, warmup: 0, label_smoothing: 0}

references:
  seeds: [2001, 2002, 2003, 2004, 2005]
  recipe: {epochs: 200, optimizer: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-4, warmup: 0, label_smoothing: 0}

original:
  seed: 0
  recipe: {epochs: 200, optimizer: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-4, warmup: 0, label_smoothing: 0}

core:
  recipe: {epochs: 200, optimizer: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-4, warmup: 0, label_smoothing: 0}
  distill: {loss: relational, targets: online, weight: 0.15} # teachers from scratch share no basis

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {epochs: 10, optimizer: sgd, lr: 1e-3, momentum: 0.9, weight_decay: 5e-4, warmup: 0, label_smoothing: 0}

shadows:
  seeds: [3001, 3002, 3003, 3004]

violations:
  percents: []

# The six that the paper ran here. It gives no settings for them, so all are our choice: each
# method's own authors' for CIFAR-10.
baselines:
  finetune: {epochs: 10, lr: 0.01}
  ga: {epochs: 5, lr: 1e-4}
  neggrad_plus: {epochs: 10, lr: 0.01, retain_weight: 0.95, forget_weight: 0.05}
  salun: {epochs: 10, lr: 0.013, mask: 0.5}
  bad_teacher: {epochs: 1, optimizer: adam, lr: 1e-4}
  scrub: {epochs: 3, max_rounds: 2, lr: 5e-4}

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, difference_confidence: 0.9, seed: 0}

tables:
  digits: 3
  paper: cifar100
