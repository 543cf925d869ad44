"""The method and the experiments of the paper that docs/method.md cites."""
