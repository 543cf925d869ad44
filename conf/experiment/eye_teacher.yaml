# @package _global_
# A teacher for eye_shipped, trained from random weights, or from those of a pretrained `backbone`, on published labels.
defaults: [eye_shipped]
model:
  start: null
  teacher: null
  lr: 0.004
data:
  sources:
    eyes: {share: 0.4}
    lids: {share: 0.2}
trainer:
  max_steps: 20000
