# The module's own: Muon, or Adam for experiment=identity_paper.
_target_: null
