"""Classifiers with any number of classes, which may appear mid-stream."""
