# Defines peercopy::peercopy, with the Abseil that its headers use.
if(TARGET peercopy::peercopy)
  return()
endif()

get_filename_component(_peercopy_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
file(GLOB _peercopy_abseil "${_peercopy_prefix}/lib/libabsl_*.so")
add_library(peercopy::peercopy SHARED IMPORTED)
set_target_properties(peercopy::peercopy PROPERTIES
  IMPORTED_LOCATION "${_peercopy_prefix}/lib/libpeercopy.so"
  INTERFACE_INCLUDE_DIRECTORIES "${_peercopy_prefix}/include"
  INTERFACE_COMPILE_FEATURES cxx_std_20
  # The libraries run with the libstdc++ beside them, which may be newer than the linker's.
  INTERFACE_LINK_OPTIONS "LINKER:--allow-shlib-undefined"
  INTERFACE_LINK_LIBRARIES "-Wl,--push-state,--as-needed;${_peercopy_abseil};-Wl,--pop-state")
unset(_peercopy_abseil)
unset(_peercopy_prefix)
