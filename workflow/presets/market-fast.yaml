# market-fast: `market` with cached teacher targets. Its accuracy is unmeasured; docs/reference/speed.md has its cost.
# docs/reference/data.md says how to obtain the images. `ours` marks a setting that the paper does not give.
# yaml-language-server: $schema=workflow/params.schema.json

extends: market

core:
  distill: {loss: cosine, targets: cached, weight: 0.15} # ours: the targets
