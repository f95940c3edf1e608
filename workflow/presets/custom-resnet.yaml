# custom-resnet: `custom` with three stages of a ResNet-18, which is less accurate.
# Start from this preset for any convolutional backbone. docs/operator/guide.md walks through `custom`.
# yaml-language-server: $schema=workflow/params.schema.json

extends: custom

model:
  backbone: resnet18
  # timm's ResNet-18 is under Apache 2.0, and was trained on ImageNet, whose terms are non-commercial.
  pretrained: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
  mean: !remove
  std: !remove
  transreid: !remove
  mirror: true
  timm: {stages: 3, stripes: 4}

teachers:
  recipe: {epochs: 15, lr: 5e-3, weight_decay: 0.12}

core:
  recipe: {epochs: 15, lr: 5e-3, weight_decay: 0.12}

references:
  recipe: {epochs: 15, lr: 5e-3, weight_decay: 0.12}

original:
  recipe: {epochs: 15, lr: 5e-3, weight_decay: 0.12, label_smoothing: 0}

consolidate:
  recipe: {epochs: 2, lr: 2e-4, label_smoothing: 0}
