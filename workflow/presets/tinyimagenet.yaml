# tinyimagenet: a tenth of TinyImageNet's classes deleted from a ResNet-18, for the paper's Table 3.
# The paper gives no recipe, so this one is our choice.
# yaml-language-server: $schema=workflow/params.schema.json

extends: cifar10

data:
  format: tinyimagenet
  # TinyImageNet is part of ImageNet, and is for non-commercial research.
  root: data/tiny-imagenet-200
  height: 64
  width: 64

model:
  mean: !remove
  std: !remove

tables:
  paper: tinyimagenet
