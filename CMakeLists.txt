cmake_minimum_required(VERSION 3.18)
project(tenon VERSION 0.1.0 LANGUAGES C)

option(TENON_RUNTIME_ONLY "Build only the runtime, which needs nothing but libc" OFF)
# The compiler always has both libraries; a runtime on its own has those that are asked for.
include(CMakeDependentOption)
cmake_dependent_option(TENON_WITH_ZSTD "Open compressed bundles" OFF TENON_RUNTIME_ONLY ON)
cmake_dependent_option(TENON_WITH_SODIUM "Open encrypted bundles" OFF TENON_RUNTIME_ONLY ON)
option(TENON_TESTS "Build the unit tests" OFF)
option(TENON_WERROR "Treat warnings in the source as errors" OFF)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# A multiply and an add fuse only where the source says so; otherwise results would vary with the compiler.
add_compile_options(-ffp-contract=off)
add_compile_definitions(_DEFAULT_SOURCE _XOPEN_SOURCE=700)
if(TENON_SANITIZE)
  add_compile_options(-fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${TENON_SANITIZE})
endif()
set(TENON_WARNINGS -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
    $<$<BOOL:${TENON_WERROR}>:-Werror>)

# Links the objects of some static libraries into libNAME.so, as the target NAME_shared.
function(tenon_shared_library name)
  add_library(${name}_shared SHARED)
  foreach(part IN LISTS ARGN)
    target_sources(${name}_shared PRIVATE $<TARGET_OBJECTS:${part}>)
    target_link_libraries(${name}_shared PRIVATE ${part})
  endforeach()
  target_include_directories(${name}_shared INTERFACE ${PROJECT_SOURCE_DIR}/include)
  # The API only grows, so the SOVERSION stays.
  set_target_properties(${name}_shared PROPERTIES OUTPUT_NAME ${name} SOVERSION 1 LINKER_LANGUAGE C
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

add_subdirectory(runtime)
add_subdirectory(examples/c)
if(NOT TENON_RUNTIME_ONLY)
  find_package(PkgConfig REQUIRED)
  add_subdirectory(compiler)
  add_subdirectory(cli)
endif()
if(TENON_TESTS)
  enable_testing()
  add_subdirectory(tests/runtime)
  if(NOT TENON_RUNTIME_ONLY)
    add_subdirectory(tests/unit)
  endif()
endif()
