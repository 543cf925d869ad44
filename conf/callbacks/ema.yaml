# Validates and saves an exponential moving average of the weights.
ema:
  _target_: gazebio.training.WeightAverage
  decay: 0.99
