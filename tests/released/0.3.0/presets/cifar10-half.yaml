# cifar10-half: half of CIFAR-10's classes deleted from a ResNet-18, for the paper's Table 4.
# The half is inferred from the accuracy that it reports. The paper gives no recipe, so this one is our choice.

device: auto
precision: auto # bf16 where the device has instructions for it, else fp32
threads: 1

data:
  format: cifar10
  root: data/cifar-10-python.tar.gz
  height: 32
  width: 32

split:
  seeds: [42]
  request: null
  fraction: 0.5
  keep: all
  controls: 0

model:
  backbone: small_resnet
  task: classification
  pretrained: null
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2470, 0.2435, 0.2616]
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
  # Each draws its own classes. An image is ranked among those that deleted its class too.
  seeds: []
  redrawn: [3001, 3002, 3003, 3004, 3005, 3006, 3007, 3008]

violations:
  percents: []

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, difference_confidence: 0.9, seed: 0}

tables:
  digits: 3
  paper: cifar10-half
