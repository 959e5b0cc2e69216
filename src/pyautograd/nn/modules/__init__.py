"""The module classes. Pickles name these paths, so they are as permanent as `nn` itself."""
