"""File input and output: tracks, tables, manifests, videos, images and tensor files."""
