# @package _global_
# gazebio evaluate MANIFEST -o DIR sweep=paper -m
defaults:
  - override /recipe: paper

experiments: false
hydra:
  sweeper:
    params:
      recipe.alpha: 0,0.02,0.1
      recipe.variance: 0.8,0.95
      recipe.head: knn,svm
