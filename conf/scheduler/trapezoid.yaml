_target_: gazebio.training.TrapezoidSchedule
