# @package _global_
# The shipped eye model's second run: with weaker augmentation, which shrinks the gain less.
defaults: [eye_shipped]
model:
  start: ???
  lr: 0.0005
  twins: 0.4
  loss_weights: {points: 2, twins: 3}
  augmentation:
    {surround: 0.06, occlude: 0.04, gloom: 0.12, rims: 0.12, glare: 0.12, light: 0.7, shrink: 0.2, blur: 0.2, trim: 0.03, noise: 0.3, compress: 0.2}
data:
  sources:
    eyes: {share: 0.15}
    laptops: {share: 0.38}
    multiview: {share: 0.14}
    lids: {share: 0.09}
trainer:
  max_steps: 1200
  val_check_interval: 1200
# Keeps about half of the update: the mean of both runs reads larger movements than this run alone.
max_drift_deg: 0.6
