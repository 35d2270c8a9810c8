pkg_check_modules(libraries REQUIRED IMPORTED_TARGET libprotobuf-c json-c libarchive zlib libjpeg libpng libexif)
pkg_search_module(hdf5 REQUIRED IMPORTED_TARGET hdf5-serial hdf5) # the first is Debian's name
find_program(PROTOC_C protoc-c REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
file(GLOB_RECURSE schemas CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.proto)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(schema IN LISTS schemas)
  string(REPLACE ".proto" ".pb-c" stem ${generated}/${schema})
  add_custom_command(OUTPUT ${stem}.c ${stem}.h
                     COMMAND ${PROTOC_C} --c_out=${generated} ${schema}
                     DEPENDS ${PROJECT_SOURCE_DIR}/${schema}
                     WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  list(APPEND sources ${stem}.c)
endforeach()

# What `tenon emit-c` cuts its code from.
set(embedded include/tenon/types.h runtime/format/*.h runtime/format/dtype.c runtime/steps/* runtime/standalone/*
    runtime/kernels/*.[ch] runtime/kernels/generic/* runtime/kernels/portable/* runtime/kernels/arm/dsp*)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB embedded CONFIGURE_DEPENDS ${embedded})
list(FILTER embedded EXCLUDE REGEX "/classes\\.c$|[^ch]$") # each model gets its own table of classes
add_custom_command(OUTPUT ${generated}/c_files.c
                   COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${embedded}"
                           -DOUTPUT=${generated}/c_files.c -P ${PROJECT_SOURCE_DIR}/cmake/embed_sources.cmake
                   DEPENDS ${embedded} ${PROJECT_SOURCE_DIR}/cmake/embed_sources.cmake VERBATIM)
list(APPEND sources ${generated}/c_files.c)

add_library(tenon_compiler STATIC ${sources})
target_include_directories(tenon_compiler PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(tenon_compiler SYSTEM PRIVATE ${generated})
target_compile_options(tenon_compiler PRIVATE ${TENON_WARNINGS})
target_link_libraries(tenon_compiler PUBLIC tenon_runtime PkgConfig::libraries PkgConfig::hdf5)

tenon_shared_library(tenon tenon_compiler tenon_runtime)

# GCC vectorises loops of unknown length only at -O3.
set_source_files_properties(quantize/calibrate.c quantize/matrix.c PROPERTIES COMPILE_OPTIONS -O3)
if(TENON_SANITIZE MATCHES address)
  set_source_files_properties(base/arena.c PROPERTIES COMPILE_DEFINITIONS TN_ARENA_APART)
endif()
