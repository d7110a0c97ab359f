exports_files([
    ".clang-tidy",
    "docs/monitoring.md",
])
