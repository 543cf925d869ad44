"""Loading a study: from paths, directories, manifests and tables to tracks and identity samples."""
