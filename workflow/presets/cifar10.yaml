# cifar10: a tenth of CIFAR-10's classes deleted from a ResNet-18, for the paper's Table 3.
# The paper gives no recipe, so this one is our choice.
# yaml-language-server: $schema=workflow/params.schema.json

extends: market

data:
  format: cifar10
  # CIFAR is public, and comes with no licence.
  root: data/cifar-10-python.tar.gz
  height: 32
  width: 32

split:
  seeds: [42]
  fraction: 0.1
  keep: all

model:
  backbone: small_resnet
  task: classification
  pretrained: null
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2470, 0.2435, 0.2616]
  small_resnet: {blocks: [2, 2, 2, 2], width: 64}
  transreid: !remove

train: {batch_size: 128, clip_norm: 5, flip: 0.5, shift: 4, erase: 0}

teachers:
  seeds: [1001]
  recipe: {epochs: 200, optimizer: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-4, warmup: 0, label_smoothing: 0}

references:
  recipe: {epochs: 200, optimizer: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-4, warmup: 0, label_smoothing: 0}

original:
  recipe: {epochs: 200, optimizer: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-4, warmup: 0, label_smoothing: 0}

core:
  recipe: {epochs: 200, optimizer: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-4, warmup: 0, label_smoothing: 0}
  distill: {loss: relational, targets: online, weight: 0.15} # teachers from scratch share no basis

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {epochs: 10, optimizer: sgd, lr: 1e-3, momentum: 0.9, weight_decay: 5e-4, warmup: 0, label_smoothing: 0}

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
  lora: !remove
  ssd: !remove
  lotus: !remove
  munba: !remove
  loft: !remove

tables:
  paper: cifar10

experiments: !remove
