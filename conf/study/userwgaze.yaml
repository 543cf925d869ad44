# @package _global_
# The paper's second phase: gazebio evaluate UserWGaze.csv -o report study=userwgaze
defaults:
  - override /recipe: paper
  - override /protocol: leave_one_out

protocol:
  fit: all
