# cmake -S examples -B build -DCMAKE_PREFIX_PATH=/path/to/peercopy && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(peercopy_example CXX)
find_package(peercopy REQUIRED)
add_executable(copy copy.cc)
target_link_libraries(copy PRIVATE peercopy::peercopy)
