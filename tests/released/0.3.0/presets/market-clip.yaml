# market-clip: CLIP-ReID's ViT-B/16 on Market-1501, for the paper's Table 4.
# The paper gives no recipe for it. Ours is CLIP-ReID's own, with Core paced and taught as in `market`.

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
  backbone: clipreid
  pretrained: timm/vit_base_patch16_clip_224.openai # both encoders, in open_clip's layout
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
  clipreid:
    prompts:
      tokens: 4
      noun: person
      batch_size: 64
      recipe: {epochs: 120, optimizer: adam, lr: 3.5e-4, weight_decay: 1e-4, warmup: 0.0417}

train: {batch_identities: 16, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 10, erase: 0.5}

teachers:
  seeds: [1001, 1002, 1003, 1004]
  recipe: {epochs: 60, optimizer: adam, lr: 5e-6, bias_factor: 2, weight_decay: 1e-4, warmup: 0.1667, drops: [0.5, 0.8333], label_smoothing: 0.1}

references:
  seeds: [2001, 2002, 2003, 2004, 2005]
  recipe: {epochs: 60, optimizer: adam, lr: 5e-6, bias_factor: 2, weight_decay: 1e-4, warmup: 0.1667, drops: [0.5, 0.8333], label_smoothing: 0.1}

original:
  seed: 0
  recipe: {epochs: 60, optimizer: adam, lr: 5e-6, bias_factor: 2, weight_decay: 1e-4, warmup: 0.1667, drops: [0.5, 0.8333], label_smoothing: 0.1}

core:
  recipe: {steps: 11160, optimizer: adam, lr: 5e-6, bias_factor: 2, weight_decay: 1e-4, warmup: 0.1667, drops: [0.5, 0.8333], label_smoothing: 0.1} # 60 x 186
  distill: {loss: cosine, targets: online, weight: 0.15}

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {epochs: 15, optimizer: adam, lr: 2.5e-6, bias_factor: 2, weight_decay: 1e-4, label_smoothing: 0}

shadows:
  seeds: [3001, 3002, 3003, 3004]

violations:
  percents: []

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, difference_confidence: 0.9, seed: 0}

tables:
  digits: 3
  paper: market-clip
