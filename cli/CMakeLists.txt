pkg_check_modules(fonts REQUIRED IMPORTED_TARGET GLOBAL fontconfig freetype2)
file(GLOB sources CONFIGURE_DEPENDS *.c)

add_executable(tenon ${sources})
set_target_properties(tenon PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(tenon PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(tenon PRIVATE ${TENON_WARNINGS})
target_link_libraries(tenon PRIVATE tenon_compiler PkgConfig::fonts)
