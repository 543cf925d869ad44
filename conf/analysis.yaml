# The config of the commands that read tracks. The other settings and all defaults are in the settings dataclasses.
defaults:
  - table: null
  - _self_
