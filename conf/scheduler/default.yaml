# The module's own: a trapezoid, or a constant rate for experiment=identity_paper.
_target_: null
