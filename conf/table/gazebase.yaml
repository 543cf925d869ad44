# GazeBase: degrees from the screen's centre, to the viewer's right and up.
time: n
time_unit: ms
x: x
y: y
flip_x: true
flip_y: true
valid: val
valid_max: 0
eye: left
