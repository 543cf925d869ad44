"""The default recipe: its features and its matcher."""
