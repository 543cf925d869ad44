"""Lightning data modules. Their constructor arguments are the config keys under `data`."""
