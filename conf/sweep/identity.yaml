# @package _global_
# gazebio train experiment=identity sweep=identity data.root=MANIFEST -m
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    n_trials: 24
    n_jobs: 2
    sampler: {seed: 0}
    params:
      model.lr: tag(log, interval(0.00005, 0.003))
      model.temperature: tag(log, interval(0.05, 0.5))
      model.dropout: interval(0.0, 0.4)
