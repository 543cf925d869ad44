# GazeCom's .coord files, whose first two lines state this screen.
skip_lines: 2
delimiter: " "
time: 1
time_unit: us
x: 2
y: 3
valid: 4
valid_min: 0.5
unit: px
width_px: 1280
height_px: 720
width_mm: 400
height_mm: 225
distance_mm: 450
flip_x: true
