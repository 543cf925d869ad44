# The other settings and all defaults are in the settings dataclasses.
defaults:
  - recipe_schema  # gazebio/config/schema.py
  - _self_
  - table: null
  - recipe: default
  - protocol: session
  - logger: null
  - study: null
  - sweep: null
