# Eye movement features and gaze maps. Its settings are those of gazebio.DefaultRecipe.
name: default
