# market-tiny: the paper's study of Market-1501, with its TransReID on ViT-Tiny. It needs no GPU.
# docs/researcher/reproduce.md has our run of it, and docs/reference/data.md says how to obtain the images.
# yaml-language-server: $schema=workflow/params.schema.json

extends: market-cpu

data:
  height: 128
  width: 64

split:
  seeds: [123] # Core's recipe was tuned on split 7
  controls: 60
  validation: 40

model:
  backbone: transreid
  # timm's ViT-Tiny is under Apache 2.0, and was trained on ImageNet, whose terms are non-commercial.
  pretrained: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k@7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106
  mirror: !remove
  timm: !remove
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
  transreid: {width: 192, depth: 12, heads: 3, patch: 16, stride: 12, drop_path: 0, camera_weight: 3, parts: 4, shift: 5}

train: {batch_identities: 16, batch_images: 2, clip_norm: 5, flip: 0.5, shift: 4, erase: 0.25}

teachers:
  seeds: [1001, 1002]
  recipe: {steps: 900, lr: 4e-4, warmup: 0.1, triplet_weight: 0.3}

references:
  seeds: [2001, 2002, 2003]
  # Retrain trains as long as Core, so it is also the matched retrain.
  recipe: {steps: 900, lr: 4e-4, warmup: 0.1, triplet_weight: 0.3}

original:
  recipe: {steps: 3000, lr: 2.5e-4, warmup: 0.1, triplet_weight: 0.3, label_smoothing: 0}

core:
  recipe: {steps: 900, lr: 4e-4, warmup: 0.1, triplet_weight: 0.3}
  distill: {loss: cosine, targets: cached, weight: 40}

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16, necks: false}

consolidate:
  recipe: {steps: 400, lr: 3e-5, triplet_weight: 0.3, label_smoothing: 0}

violations:
  percents: [5, 25]

# The rates and lengths are our choice, for a CPU. Original was trained with AdamW, so these are too.
baselines:
  finetune: {steps: 94, optimizer: adamw, lr: [3e-4, 7e-4, 1.5e-3]}
  ga: {steps: 24, repair_epochs: 1, optimizer: adamw, lr: [5e-5, 1e-4, 1.5e-4, 2e-4, 3e-4]}
  neggrad_plus: {steps: 47, optimizer: adamw, lr: [1e-4, 3e-4, 1e-3], retain_weight: 1.0, forget_weight: 0.5}
  salun: {steps: 47, optimizer: adamw, lr: [1e-4, 3e-4, 7e-4, 1e-3], mask: 0.5, forget_weight: 0.5}
  bad_teacher: {steps: 94, optimizer: adamw, lr: [3e-6, 5e-6, 1e-5, 2e-5, 6e-5, 2e-4, 4e-4], label_weight: 0.5}
  lora: {steps: 94, optimizer: adamw, lr: [3e-3, 1e-2, 2e-2], rank: 4, scale: 8}
  ssd: {threshold: [2, 1.7, 1.6, 1.5, 1.1], strength: 0.1, exponent: 0.7, against: retain}
  scrub: {epochs: 2, max_epochs: 0.1, min_epochs: 0.5, max_rounds: null, optimizer: adamw, lr: [5e-5, 7e-5, 1e-4, 2e-4], label_weight: 1, distill_weight: 1}
  lotus: {steps: 94, lr: [3e-6, 5e-6, 1e-5], alpha: 2, retain_share: 0.3}
  munba: {steps: 47, optimizer: adamw, lr: [1e-5, 3e-5, 1e-4, 3e-4, 6e-4]}
  loft: {steps: 100, lr: 1, energy: [0.8, 0.65, 0.4, 0.3]}

experiments: {ablation: [no_isolation], post_hoc: [low_rate, restart], payload: true}

tables:
  paper: market
  utility_kept: 0.9
