file(GLOB sources CONFIGURE_DEPENDS *.c)

if(sources)
  add_executable(tenon ${sources})
  set_target_properties(tenon PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_compile_options(tenon PRIVATE ${TENON_WARNINGS})
  target_link_libraries(tenon PRIVATE tenon_compiler)
endif()
