"""Bazel's own tools declare bzl_library targets, which this build never needs."""

def bzl_library(**_kwargs):
    pass
