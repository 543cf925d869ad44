# The other settings and all defaults are in the settings dataclasses.
defaults:
  - _self_
  - table: null
  - recipe: default
