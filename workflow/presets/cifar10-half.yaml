# cifar10-half: half of CIFAR-10's classes deleted from a ResNet-18, for the paper's Table 4.
# The half is inferred from the accuracy that it reports. The paper gives no recipe, so this one is our choice.
# yaml-language-server: $schema=workflow/params.schema.json

extends: cifar10

split:
  fraction: 0.5

shadows:
  # Each draws its own classes. An image is ranked among those that deleted its class too.
  seeds: []
  redrawn: [3001, 3002, 3003, 3004, 3005, 3006, 3007, 3008]

tables:
  paper: cifar10-half

baselines: !remove
