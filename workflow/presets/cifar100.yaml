# cifar100: a tenth of CIFAR-100's classes deleted from a ResNet-18, for the paper's Table 3.
# The paper gives no recipe, so this one is our choice.
# yaml-language-server: $schema=workflow/params.schema.json

extends: cifar10

data:
  format: cifar100
  # CIFAR is public, and comes with no licence.
  root: data/cifar-100-python.tar.gz

model:
  mean: [0.5071, 0.4866, 0.4409]
  std: [0.2673, 0.2564, 0.2762]

tables:
  paper: cifar100
