_target_: gazebio.training.CosineSchedule
