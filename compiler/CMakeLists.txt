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

add_library(tenon_compiler STATIC ${sources})
target_include_directories(tenon_compiler PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(tenon_compiler SYSTEM PRIVATE ${generated})
target_compile_options(tenon_compiler PRIVATE ${TENON_WARNINGS})
target_link_libraries(tenon_compiler PUBLIC tenon_runtime PkgConfig::libraries PkgConfig::hdf5)

tenon_shared_library(tenon tenon_compiler tenon_runtime)

# GCC vectorises loops of unknown length only at -O3.
set_source_files_properties(quantize/calibrate.c quantize/matrix.c PROPERTIES COMPILE_OPTIONS -O3)
