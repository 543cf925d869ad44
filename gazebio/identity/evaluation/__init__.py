"""Identification metrics under cross-validation protocols, and an audit of confounds."""
