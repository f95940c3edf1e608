# market-cpu: all of Market-1501 at 64 x 32, with three stages of an ImageNet ResNet-18.
# A small model for a CPU, not the paper's ViT-B/16. docs/reference/data.md says how to obtain the images.
# yaml-language-server: $schema=workflow/params.schema.json

extends: quick

device: auto

data:
  format: market
  # Market-1501 is for research only, and must not be distributed.
  root: data/Market-1501-v15.09.15
  height: 64
  width: 32
  generated: !remove

split:
  seeds: [43]
  fraction: 0.5
  controls: 0

model:
  backbone: resnet18
  # timm's ResNet-18 is under Apache 2.0, and was trained on ImageNet, whose terms are non-commercial.
  pretrained: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
  mirror: true
  timm: {stages: 3, last_stride: 1, stripes: 4}
  transreid: !remove

train: {batch_identities: 8, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 2, erase: 0.25}

teachers:
  seeds: [1001, 1002, 1003]
  # Core becomes about as accurate as its teachers' ensemble, so they train as long as it does.
  recipe: {steps: 1125, lr: 8e-3, weight_decay: 0.3}

references:
  recipe: {steps: 1125, lr: 8e-3, weight_decay: 0.3}

original:
  recipe: {steps: 9000, lr: 5e-3, weight_decay: 0.12, label_smoothing: 0}

core:
  recipe: {steps: 1125, lr: 8e-3, weight_decay: 0.3}
  distill: {loss: cosine, targets: cached, weight: 40}

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {steps: 400, lr: 2e-4, label_smoothing: 0}

violations:
  percents: [5]

baselines: !remove
