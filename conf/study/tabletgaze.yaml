# @package _global_
# The paper's first phase: gazebio evaluate TABLETGAZE_DIR -o report study=tabletgaze
defaults:
  - userwgaze
  - _self_

# Videos are named <subject>_<trial>_<posture>.mp4, and posture 1 is standing. The paper counts trials as clips.
pattern: '(?:^|/)(?P<subject>\d+)_(?P<stimulus>\d)_1\.\w+$'
subjects: [1, 2, 3, 4, 5, 6, 9, 11, 12, 15, 17, 19, 23, 27, 29, 37, 39, 40, 44, 49, 50, 51]
