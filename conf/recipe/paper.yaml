# @package _global_
# The paper's pipeline. Its settings are those of gazebio.PaperRecipe.
gaze: paper
recipe:
  name: paper
  gaze: ${gaze}
