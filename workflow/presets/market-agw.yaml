# market-agw: AGW's ResNet-50 on Market-1501, for the paper's Table 4.
# The paper gives no recipe for it. Ours is AGW's own, with Core paced and taught as in `market`.
# yaml-language-server: $schema=workflow/params.schema.json

extends: market

model:
  backbone: agw
  # This ResNet-50 is under BSD 3-Clause, and was trained on ImageNet, whose terms are non-commercial.
  pretrained: timm/resnet50.tv_in1k@78f3ecfdb38e06d9b8397f662e7ab8fee96026fa # torchvision's first weights, which AGW starts from
  agw: {blocks: [3, 4, 6, 3], non_local: [0, 2, 3, 0], inner_width: 1, centre_weight: 5e-4}
  transreid: !remove

train: {batch_identities: 16, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 10, erase: 0.5}

teachers:
  recipe: {epochs: 120, optimizer: adam, lr: 3.5e-4, weight_decay: 5e-4, warmup: 0.0833, drops: [0.3333, 0.5833], label_smoothing: 0.1}

references:
  recipe: {epochs: 120, optimizer: adam, lr: 3.5e-4, weight_decay: 5e-4, warmup: 0.0833, drops: [0.3333, 0.5833], label_smoothing: 0.1}

original:
  recipe: {epochs: 120, optimizer: adam, lr: 3.5e-4, weight_decay: 5e-4, warmup: 0.0833, drops: [0.3333, 0.5833], label_smoothing: 0.1}

core:
  recipe: {steps: 22320, optimizer: adam, lr: 3.5e-4, weight_decay: 5e-4, warmup: 0.0833, drops: [0.3333, 0.5833], label_smoothing: 0.1} # 120 x 186

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {epochs: 30, optimizer: adam, lr: 3.5e-5, weight_decay: 5e-4, label_smoothing: 0}

violations:
  percents: []

tables:
  paper: market-agw

baselines: !remove

experiments: !remove
