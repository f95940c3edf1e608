# quick-all: `quick`, with every table and figure that one re-identification study can give.
# Every setting is explained in docs/reference/settings.md.
# yaml-language-server: $schema=workflow/params.schema.json

extends: quick

split:
  validation: 10

violations:
  percents: [2, 5, 10, 25]

baselines:
  neggrad_plus: {epochs: 20, optimizer: adamw, lr: [1e-4, 3e-4, 1e-3], retain_weight: 1.0, forget_weight: 0.5}
  scrub: {epochs: 3, max_epochs: 1, min_epochs: 3, max_rounds: null, optimizer: adamw, lr: [3e-5, 1e-4, 3e-4], label_weight: 1, distill_weight: 1}

experiments:
  references: true
  ablation: true
  recipe: true
  skew: true
  skew_identities: 10
  post_hoc: true
  payload: true
