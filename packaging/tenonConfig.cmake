# Defines tenon::runtime, tenon::runtime_static and tenon::runner; with the compiler, also tenon::compiler and
# tenon::command. tenon::tenon is the fullest library that is installed.

# Through a link such as /lib -> /usr/lib, the prefix would come out wrong.
get_filename_component(_tenon_dir "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_tenon_dir}/tenonTargets.cmake")
unset(_tenon_dir)

if(NOT TARGET tenon::tenon)
  add_library(tenon::tenon INTERFACE IMPORTED)
  if(TARGET tenon::compiler)
    set_target_properties(tenon::tenon PROPERTIES INTERFACE_LINK_LIBRARIES tenon::compiler)
  else()
    set_target_properties(tenon::tenon PROPERTIES INTERFACE_LINK_LIBRARIES tenon::runtime)
  endif()
endif()

foreach(_tenon_component IN LISTS tenon_FIND_COMPONENTS)
  if(TARGET tenon::${_tenon_component})
    set(tenon_${_tenon_component}_FOUND TRUE)
  elseif(tenon_FIND_REQUIRED_${_tenon_component})
    set(tenon_FOUND FALSE)
    set(tenon_NOT_FOUND_MESSAGE "This installation has no component '${_tenon_component}'.")
  endif()
endforeach()
