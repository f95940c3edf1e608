# veri: the paper's recipe on VeRi-776. Days on one GPU; `mome check --time` says how many.
# docs/reference/data.md says how to obtain the images. `ours` marks a setting that the paper does not give.
# yaml-language-server: $schema=workflow/params.schema.json

extends: market

data:
  format: veri
  # VeRi-776 is given on request, for non-commercial use.
  root: data/VeRi
  width: 256
  viewpoints: null # the folder of the keypoint files; TransReID trains with them

model:
  transreid: {width: 768, depth: 12, heads: 12, patch: 16, stride: 12, drop_path: 0.1, camera_weight: 3, parts: 4, shift: 8, attention: auto}

teachers:
  seeds: [1001, 1002, 1003]
  recipe: {epochs: 40, optimizer: sgd, lr: 8e-3, momentum: 0.9, weight_decay: 1e-4, warmup: 0.25, label_smoothing: 0.1}

references:
  recipe: {epochs: 40, optimizer: sgd, lr: 8e-3, momentum: 0.9, weight_decay: 1e-4, warmup: 0.25, label_smoothing: 0.1}

original:
  recipe: {epochs: 40, optimizer: sgd, lr: 8e-3, momentum: 0.9, weight_decay: 1e-4, warmup: 0.25, label_smoothing: 0}

core:
  recipe: {steps: 11560, optimizer: sgd, lr: 8e-3, momentum: 0.9, weight_decay: 1e-4, warmup: 0.25, label_smoothing: 0.1} # 40 x 289
  distill: {loss: cosine, targets: online, weight: 0.45}

cotrain: {batches: 4, lr_factor: 5, clamp: 5, rank: 8, scale: 16, necks: false}

violations:
  percents: []

# Ours: the paper gives no rates for VeRi-776, so these are its settings on Market-1501.
# All except Fine-tune run at a constant learning rate, as their own authors do.
baselines:
  finetune: {epochs: 40, lr: 8e-3, weight_decay: 1e-4, warmup: 0.25, drops: null, label_smoothing: 0.1} # ours: the length
  neggrad_plus: {epochs: 20, lr: 5e-4, retain_weight: 1.0, forget_weight: 0.5, weight_decay: 1e-4, label_smoothing: 0.1}
  scrub: {epochs: 5, max_epochs: 2, min_epochs: 3, max_rounds: null, lr: 1e-4, label_weight: 1, distill_weight: 1, weight_decay: 1e-4, label_smoothing: 0.1}

experiments: {references: true}

tables:
  paper: veri
