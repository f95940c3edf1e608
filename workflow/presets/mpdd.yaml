# mpdd: the Multi-pose Dog Dataset at 48 x 48, with three stages of an ImageNet ResNet-18.
# Real, openly licensed photos in minutes. docs/reference/data.md says how to obtain them.
# yaml-language-server: $schema=workflow/params.schema.json

extends: market-cpu

data:
  # The dog photos are by Zhimin He (doi:10.17632/v5j6m8dzhv.1), and are reported to be under CC BY 4.0.
  root: data/MPDD
  height: 48
  width: 48

split:
  seeds: [42]

model:
  timm: {stages: 3}
  mirror: !remove

teachers:
  seeds: [1001, 1002]
  recipe: {steps: 60, lr: 2e-3}

references:
  recipe: {steps: 60, lr: 2e-3}

original:
  recipe: {steps: 300, lr: 2e-3, label_smoothing: 0}

core:
  recipe: {steps: 100, lr: 2e-3}
  distill: {loss: cosine, targets: cached, weight: 5}

consolidate:
  recipe: {steps: 60, lr: 2e-4, label_smoothing: 0}

violations:
  percents: []

baselines:
  zero_rows: {} # a cheat, which the audits must catch
