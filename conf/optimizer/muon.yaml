_target_: gazebio.training.Muon
