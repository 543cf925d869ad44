# @package _global_
# The shipped encoder's last stage: whitening and sparse components, fitted to the encoder in model.start.
defaults:
  - identity_scratch

model:
  start: ???
  components: 320
  shrinkage: 0.02
trainer:
  precision: 32-true
  max_steps: 0
