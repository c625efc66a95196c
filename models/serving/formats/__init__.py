"""The model folder, as docs/model-format.md describes it. Nothing in it names a class or a module."""
