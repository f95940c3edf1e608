# market-cpu: all of Market-1501 at 64 x 32, with three stages of an ImageNet ResNet-18.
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
  seeds: [43]
  request: null
  fraction: 0.5
  keep: 4
  controls: 0

model:
  backbone: resnet18
  pretrained: timm/resnet18.a1_in1k
  mirror: true
  timm: {stages: 3, last_stride: 1, stripes: 4}

train: {batch_identities: 8, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 2, erase: 0.25}

# Core ends where its teachers' ensemble is, so they train as long as it does.
teachers:
  seeds: [1001, 1002, 1003]
  recipe: {steps: 1125, lr: 8e-3, weight_decay: 0.3}

references:
  seeds: [2001, 2002, 2003, 2004]
  recipe: {steps: 1125, lr: 8e-3, weight_decay: 0.3}

original:
  seed: 0
  recipe: {steps: 9000, lr: 5e-3, weight_decay: 0.12, label_smoothing: 0}

core:
  recipe: {steps: 1125, lr: 8e-3, weight_decay: 0.3}
  distill: {loss: cosine, targets: cached, weight: 40}

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {steps: 400, lr: 2e-4, label_smoothing: 0}

shadows:
  seeds: [3001, 3002, 3003, 3004]

violations:
  percents: [5]

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, seed: 0}

tables:
  digits: 3
