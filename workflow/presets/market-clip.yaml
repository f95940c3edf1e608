# market-clip: CLIP-ReID's ViT-B/16 on Market-1501, for the paper's Table 4.
# The paper gives no recipe for it. Ours is CLIP-ReID's own, with Core paced and taught as in `market`.
# yaml-language-server: $schema=workflow/params.schema.json

extends: market

model:
  backbone: clipreid
  # timm lists OpenAI's CLIP under Apache 2.0. Its model card puts deployment and surveillance out of scope.
  pretrained: timm/vit_base_patch16_clip_224.openai@977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d # both encoders, in open_clip's layout
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
  clipreid:
    prompts:
      tokens: 4
      noun: person
      batch_size: 64
      recipe: {epochs: 120, optimizer: adam, lr: 3.5e-4, weight_decay: 1e-4, warmup: 0.0417}
  transreid: !remove

train: {batch_identities: 16, batch_images: 4, clip_norm: 5, flip: 0.5, shift: 10, erase: 0.5}

teachers:
  recipe: {epochs: 60, optimizer: adam, lr: 5e-6, bias_factor: 2, weight_decay: 1e-4, warmup: 0.1667, drops: [0.5, 0.8333], label_smoothing: 0.1}

references:
  recipe: {epochs: 60, optimizer: adam, lr: 5e-6, bias_factor: 2, weight_decay: 1e-4, warmup: 0.1667, drops: [0.5, 0.8333], label_smoothing: 0.1}

original:
  recipe: {epochs: 60, optimizer: adam, lr: 5e-6, bias_factor: 2, weight_decay: 1e-4, warmup: 0.1667, drops: [0.5, 0.8333], label_smoothing: 0.1}

core:
  recipe: {steps: 11160, optimizer: adam, lr: 5e-6, bias_factor: 2, weight_decay: 1e-4, warmup: 0.1667, drops: [0.5, 0.8333], label_smoothing: 0.1} # 60 x 186

cotrain: {batches: 1, lr_factor: 5, clamp: 5, rank: 8, scale: 16}

consolidate:
  recipe: {epochs: 15, optimizer: adam, lr: 2.5e-6, bias_factor: 2, weight_decay: 1e-4, label_smoothing: 0}

violations:
  percents: []

tables:
  paper: market-clip

baselines: !remove

experiments: !remove
