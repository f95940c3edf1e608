# market-agw: AGW's ResNet-50 on Market-1501, for the paper's Table 4.
# The paper gives no recipe for it. Ours is AGW's own, with Core paced and taught as in `market`.

device: auto
precision: auto # bf16 where the device has instructions for it, else fp32
threads: 1

data:
  format: market
  root: data/Market-1501-v15.09.15
  height: 256
  width: 128

split:
  seeds: [42, 123, 456, 789, 1024]
  request: null
  fraction: 0.5
  keep: 4
  controls: 0

model:
  backbone: agw
  pretrained: timm/resnet50.tv_in1k # torchvision's first weights, which AGW starts from
  agw: {blocks: [3, 4, 6, 3], non_local: [0, 2, 3, 0], inner_width: 1, centre_weight: 5e-4}

train: {batch_identities: 16, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 10, erase: 0.5}

teachers:
  seeds: [1001, 1002, 1003, 1004]
  recipe: {epochs: 120, optimizer: adam, lr: 3.5e-4, weight_decay: 5e-4, warmup: 0.0833, drops: [0.3333, 0.5833], label_smoothing: 0.1}

references:
  seeds: [2001, 2002, 2003, 2004, 2005]
  recipe: {epochs: 120, optimizer: adam, lr: 3.5e-4, weight_decay: 5e-4, warmup: 0.0833, drops: [0.3333, 0.5833], label_smoothing: 0.1}

original:
  seed: 0
  recipe: {epochs: 120, optimizer: adam, lr: 3.5e-4, weight_decay: 5e-4, warmup: 0.0833, drops: [0.3333, 0.5833], label_smoothing: 0.1}

core:
  recipe: {steps: 22320, optimizer: adam, lr: 3.5e-4, weight_decay: 5e-4, warmup: 0.0833, drops: [0.3333, 0.5833], label_smoothing: 0.1} # 120 x 186
  distill: {loss: cosine, targets: online, weight: 0.15}

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {epochs: 30, optimizer: adam, lr: 3.5e-5, weight_decay: 5e-4, label_smoothing: 0}

shadows:
  seeds: [3001, 3002, 3003, 3004]

violations:
  percents: []

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, difference_confidence: 0.9, seed: 0}

tables:
  digits: 3
  paper: market-agw
