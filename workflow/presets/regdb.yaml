# regdb: the paper's recipe on RegDB's first trial. `mome check --time` says how long it takes.
# docs/reference/data.md says how to obtain the images. `ours` marks a setting that the paper does not give.
# yaml-language-server: $schema=workflow/params.schema.json

extends: market

data:
  format: regdb
  # RegDB is given to those who sign its authors' form, and on its terms.
  root: data/RegDB
  width: 128 # ours: the size
  trial: 1

split:
  keep: 4 # of each modality

model:
  transreid: {width: 768, depth: 12, heads: 12, patch: 16, stride: 12, drop_path: 0.1, camera_weight: 0, parts: 4, shift: 5, attention: auto}

teachers:
  seeds: [1001, 1002, 1003, 1004, 1005]
  recipe: {epochs: 120, optimizer: adamw, lr: 3e-4, weight_decay: 1e-4, warmup: 0.025, label_smoothing: 0.1}

references:
  recipe: {epochs: 120, optimizer: adamw, lr: 3e-4, weight_decay: 1e-4, warmup: 0.025, label_smoothing: 0.1}

core:
  recipe: {steps: 15480, optimizer: sgd, lr: 8e-3, momentum: 0.9, weight_decay: 1e-4, warmup: 0.0833, label_smoothing: 0.1} # 120 x 129

violations:
  percents: []

# The paper's rates for RegDB. Ours: the other settings, which are its settings on Market-1501.
# All except Fine-tune run at a constant learning rate, as their own authors do.
baselines:
  finetune: {epochs: 120, optimizer: adamw, lr: 3e-4, weight_decay: 1e-4, warmup: 0.025, drops: null, label_smoothing: 0.1}
  neggrad_plus: {epochs: 20, lr: 5e-4, retain_weight: 1.0, forget_weight: 0.5, weight_decay: 1e-4, label_smoothing: 0.1} # ours: the rate, from its range of 5e-4 to 8e-4
  salun: {epochs: 10, lr: 5e-4, mask: 0.5, forget_weight: 0.5, weight_decay: 1e-4, label_smoothing: 0.1} # ours: the rate, from its range of 5e-4 to 8e-4
  bad_teacher: {epochs: 20, optimizer: sgd, lr: 5e-4, label_weight: 0.5, weight_decay: 1e-4, label_smoothing: 0.1} # ours: the rate, from its range of 5e-4 to 8e-4
  scrub: {epochs: 5, max_epochs: 2, min_epochs: 3, max_rounds: null, lr: 5e-4, label_weight: 1, distill_weight: 1, weight_decay: 1e-4, label_smoothing: 0.1} # ours: the rate, from its range of 5e-4 to 8e-4

experiments: {references: true}

tables:
  paper: regdb
