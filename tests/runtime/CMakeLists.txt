# These tests need only the runtime, so they also run where the compiler is not built.
find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

set(names test_pool test_processes test_stored_bundles test_threads)
if(NOT TENON_SANITIZE) # it replaces malloc, as the sanitizers do
  list(APPEND names test_allocations)
endif()
foreach(name IN LISTS names)
  add_executable(${name} ${name}.c stored.c)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${name} PRIVATE
                             WITH_ZSTD=$<BOOL:${TENON_WITH_ZSTD}> WITH_SODIUM=$<BOOL:${TENON_WITH_SODIUM}>)
  target_link_libraries(${name} PRIVATE tenon_runtime PkgConfig::cmocka)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
