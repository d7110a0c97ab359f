"""The native Python rules, under the names that Bazel's own tools load."""

py_binary = native.py_binary  # buildifier: disable=native-py
py_library = native.py_library  # buildifier: disable=native-py
py_test = native.py_test  # buildifier: disable=native-py
