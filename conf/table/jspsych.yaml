# jsPsych's WebGazer data. Also set the window's table.width_px, height_px, width_mm, height_mm, and distance_mm.
layout: jspsych
unit: px
flip_x: true
