# Each targets/NAME.c becomes fuzz_NAME: a fuzzer under TENON_FUZZ, and otherwise a test that replays regressions/NAME.
file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(fuzz_support STATIC ${support})
target_include_directories(fuzz_support PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(fuzz_support SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_compile_options(fuzz_support PUBLIC ${TENON_WARNINGS})
target_link_libraries(fuzz_support PUBLIC tenon_compiler)

if(TENON_FUZZ)
  target_compile_options(tenon_compiler PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(tenon_runtime PRIVATE -fsanitize=fuzzer-no-link)
  # Coverage of inner loops would cost much and show nothing. The macro, which only GCC defines, stops their unrolling.
  file(GLOB kernels ${PROJECT_SOURCE_DIR}/runtime/kernels/*/*.c)
  set_property(SOURCE ${kernels} TARGET_DIRECTORY tenon_runtime APPEND PROPERTY COMPILE_OPTIONS
               -fno-sanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__)
endif()

file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
foreach(target IN LISTS targets)
  get_filename_component(name ${target} NAME_WE)
  add_executable(fuzz_${name} ${target})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  file(GLOB regressions CONFIGURE_DEPENDS regressions/${name}/*)
  if(TENON_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE replay.c)
  endif()
  if(regressions)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${regressions})
    set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 120)
  endif()
endforeach()

# The targets stand in for these.
target_link_options(fuzz_keras PRIVATE
                    LINKER:--wrap=tn_hdf5_read,--wrap=tn_keras_weight,--wrap=tn_keras_weight_along,--wrap=tn_keras_bias
                    LINKER:--wrap=tn_keras_architecture_beside)
target_link_options(fuzz_onnx PRIVATE LINKER:--wrap=tn_find_source)

target_sources(fuzz_bundle PRIVATE ../tests/unit/support/apart.c)
target_link_options(fuzz_input_params PRIVATE LINKER:--wrap=access) # see support/config.c
target_link_options(fuzz_batch_params PRIVATE LINKER:--wrap=access)
