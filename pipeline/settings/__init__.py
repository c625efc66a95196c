"""Typed settings, and the layers that they are loaded from."""
