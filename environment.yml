# The toolchain and every library, prebuilt. ./dev installs them into the user's cache folder.
name: peercopy
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Bazel 9 has no WORKSPACE. The sysroot sets the oldest glibc that the package runs on.
  - bazel=7.7.1
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - pkg-config=0.29.2
  - patchelf=0.19
  - wheel=0.48
  # Libraries.
  - cuda-version=13.0
  - cuda-cudart-dev=13.0
  - cuda-nvcc-tools=13.0
  - cuda-nvcc-impl=13.0
  - libgrpc=1.78.1
  - libprotobuf=6.33.5
  - libabseil=20260107.1
  - cli11=2.7
  - indicators=2.3
  - nlohmann_json=3.12
  - xxhash=0.8.3
  - nanobind=2.12
  - dlpack=1
  # Tests.
  - gtest=1.18
  - grpcurl=1.9.3
  - python=3.12
  - grpcio=1.78.1
  - protobuf=6.33.5
  - pytest=9.1
  - numpy=2
  - cmake=4
  - make=4
  # Linters.
  - clang-tools=22.1
  - clang-22=22.1
  - buildifier=8.5
  - buf=1.66
  - shellcheck=0.11
  - ruff=0.16
  - mypy=1.20
