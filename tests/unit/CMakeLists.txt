pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# Each test_*.c is a program; support/ holds what they share.
file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support} ${PROJECT_SOURCE_DIR}/runtime/kernels/arm/dsp_integer.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC tenon_compiler PkgConfig::cmocka)

file(GLOB programs CONFIGURE_DEPENDS test_*.c)
foreach(program IN LISTS programs)
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

add_executable(test_hdf5_spawning test_hdf5_hosts.c ${PROJECT_SOURCE_DIR}/compiler/import/keras/hdf5_spawn.c)
target_compile_definitions(test_hdf5_spawning PRIVATE TN_HDF5_PROGRAM="../../tenon-helpers/read-hdf5")
target_link_libraries(test_hdf5_spawning PRIVATE test_support ${CMAKE_DL_LIBS})
add_dependencies(test_hdf5_spawning read-hdf5)
add_test(NAME test_hdf5_spawning COMMAND test_hdf5_spawning WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
# An emulated program cannot start another of its kind: the host's kernel is asked to run it.
set_tests_properties(test_hdf5_spawning PROPERTIES DISABLED ${CMAKE_CROSSCOMPILING})

# The Python tests run this.
add_executable(locale_host programs/locale_host.c)
target_include_directories(locale_host PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(locale_host PRIVATE tenon_compiler)

# And this, the command with a reference that no kernel agrees with.
add_executable(tenon-inexact programs/inexact_reference.c)
target_link_libraries(tenon-inexact PRIVATE starved_command)
target_link_options(tenon-inexact PRIVATE LINKER:--wrap=tn_evaluate_node)
