# Steps after each validation, on `metric`.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
factor: 0.3
patience: 2
