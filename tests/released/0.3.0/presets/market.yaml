# market: the paper's recipe on Market-1501. Days on one GPU; `mome check --time` says how many.
# docs/data.md says how to obtain the images. `ours` marks what the sources do not give, and is our choice.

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
  backbone: transreid
  # ImageNet-21k, tuned on ImageNet-1k. TransReID names timm/vit_base_patch16_224.orig_in21k_ft_in1k,
  # which loads too and is probably the same weights.
  pretrained: google/vit-base-patch16-224
  transreid: {width: 768, depth: 12, heads: 12, patch: 16, stride: 12, drop_path: 0.1, camera_weight: 3, parts: 4, shift: 5, attention: auto}

train: {batch_identities: 8, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 10, erase: 0.5}

teachers:
  seeds: [1001, 1002, 1003, 1004]
  recipe: {epochs: 120, optimizer: sgd, lr: 8e-3, momentum: 0.9, weight_decay: 1e-4, warmup: 0.0833, label_smoothing: 0.1}

references:
  seeds: [2001, 2002, 2003, 2004, 2005]
  recipe: {epochs: 120, optimizer: sgd, lr: 8e-3, momentum: 0.9, weight_decay: 1e-4, warmup: 0.0833, label_smoothing: 0.1}

original:
  seed: 0
  recipe: {epochs: 120, optimizer: sgd, lr: 8e-3, momentum: 0.9, weight_decay: 1e-4, warmup: 0.0833, label_smoothing: 0}

core:
  recipe: {steps: 44640, optimizer: sgd, lr: 8e-3, momentum: 0.9, weight_decay: 1e-4, warmup: 0.0833, label_smoothing: 0.1} # 120 x 372
  distill: {loss: cosine, targets: online, weight: 0.15}

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16, necks: false}

consolidate:
  recipe: {epochs: 30, optimizer: sgd, lr: 4e-3, momentum: 0.9, weight_decay: 1e-4, warmup: 0.05, label_smoothing: 0} # ours: the warm-up

shadows:
  seeds: [3001, 3002, 3003, 3004]

violations:
  percents: [2, 5, 10, 25]

# The paper's settings. Of a sweep, the tables report the most useful row, as it does.
# But for Fine-tune, they run at a constant rate, as their own authors do: our choice.
baselines:
  finetune: {epochs: 120, lr: 8e-3, weight_decay: 1e-4, warmup: 0.0833, drops: null, label_smoothing: 0.1} # ours: the length
  ga: {epochs: 1, repair_epochs: 5, lr: 8e-3, weight_decay: 1e-4, label_smoothing: 0.1}
  neggrad_plus: {epochs: 20, lr: [5e-4, 1e-3, 8e-3], retain_weight: 1.0, forget_weight: 0.5, weight_decay: 1e-4, label_smoothing: 0.1}
  salun: {epochs: 10, lr: 8e-3, mask: 0.5, forget_weight: 0.5, weight_decay: 1e-4, label_smoothing: 0.1}
  bad_teacher: {epochs: 20, optimizer: sgd, lr: 8e-3, label_weight: 0.5, weight_decay: 1e-4, label_smoothing: 0.1}
  lora: {epochs: 20, lr: 8e-3, rank: 4, scale: 8, weight_decay: 1e-4, label_smoothing: 0.1} # ours: the rate
  ssd: {threshold: 10, exponent: 0.7, against: retain}
  scrub: {epochs: 5, max_epochs: 2, min_epochs: 3, max_rounds: null, lr: [1e-4, 5e-4, 1e-3], label_weight: 1, distill_weight: 1, weight_decay: 1e-4, label_smoothing: 0.1}
  lotus: {epochs: 5, lr: 1e-5, alpha: 2, retain_share: 0.3}
  munba: {epochs: 10, lr: 5e-3, weight_decay: 1e-4, label_smoothing: 0.1}
  loft: {steps: 100, lr: 1, energy: 0.95}

experiments: {references: true, ablation: true, recipe: true, skew: true, post_hoc: true, payload: true}

audit: {permutations: 9999, false_discovery_rate: 0.1, redraws: 20, seed: 0}

attacks: {false_positive_rates: [0.01, 0.001], draws: 1000, confidence: 0.95, difference_confidence: 0.9, seed: 0}

tables:
  digits: 3
  paper: market
