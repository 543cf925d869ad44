# @package _global_
# gazebio train experiment=eye sweep=eye data.root=DIR -m
defaults:
  - override /hydra/sweeper: optuna

metric: val/gaze_deg
hydra:
  sweeper:
    n_trials: 24
    n_jobs: 2
    sampler: {seed: 0}
    params:
      # Relative to the run's own values, which are far lower with finetune=shipped.
      model.lr: tag(log, interval(${scale:${model.lr},0.25}, ${scale:${model.lr},3}))
      model.weight_decay: interval(${scale:${model.weight_decay},0.125}, ${scale:${model.weight_decay},3})
      model.augmentation.blur: interval(0.2, 0.9)
      data.jitter.log_scale: interval(0.04, 0.15)
