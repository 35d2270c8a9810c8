file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/kernels/arm/dsp") # for emitted C
find_package(Threads REQUIRED)

# Only these files may use newer instructions; the loader picks among them by what the CPU has.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set_source_files_properties(kernels/x86/avx2.c kernels/x86/avx2_integer.c kernels/x86/avx2_pixels.c
                              PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  set_source_files_properties(kernels/x86/avx_vnni_integer.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c;-mavxvnni")
  set_source_files_properties(kernels/x86/avx512.c kernels/x86/avx512_integer.c PROPERTIES COMPILE_OPTIONS "${avx512}")
  set_source_files_properties(kernels/x86/vnni_integer.c PROPERTIES COMPILE_OPTIONS "${avx512};-mavx512vnni")
else()
  list(FILTER sources EXCLUDE REGEX "/kernels/x86/")
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_source_files_properties(kernels/arm/dotprod_integer.c PROPERTIES COMPILE_OPTIONS -march=armv8.2-a+dotprod)
else()
  list(FILTER sources EXCLUDE REGEX "/kernels/arm/(neon|dotprod)")
endif()

# These have plain loops for the compiler to vectorise.
set_property(SOURCE steps/move.c steps/compact_rows.c kernels/portable/portable_pixels.c kernels/x86/avx2_pixels.c
             kernels/arm/neon_pixels.c APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

set(packages)
if(TENON_WITH_ZSTD)
  list(APPEND packages libzstd)
else()
  list(FILTER sources EXCLUDE REGEX "/loader/decompress\\.c$")
endif()
if(TENON_WITH_SODIUM)
  list(APPEND packages libsodium)
else()
  list(FILTER sources EXCLUDE REGEX "/format/cipher\\.c$")
endif()

add_library(tenon_runtime STATIC ${sources})
set_target_properties(tenon_runtime PROPERTIES OUTPUT_NAME tenon-runtime)
target_include_directories(tenon_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tenon_runtime PRIVATE TN_VERSION="${PROJECT_VERSION}")
set_source_files_properties(loader/unpack.c PROPERTIES COMPILE_DEFINITIONS
                            "TN_WITH_ZSTD=$<BOOL:${TENON_WITH_ZSTD}>;TN_WITH_SODIUM=$<BOOL:${TENON_WITH_SODIUM}>")
target_compile_options(tenon_runtime PRIVATE ${TENON_WARNINGS})
# Once installed, it names its libraries plainly, so that a user has no other package to find.
target_link_libraries(tenon_runtime PUBLIC $<BUILD_INTERFACE:Threads::Threads> $<INSTALL_INTERFACE:pthread> m)
if(packages)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(packing REQUIRED IMPORTED_TARGET GLOBAL ${packages})
  target_link_libraries(tenon_runtime PUBLIC $<BUILD_INTERFACE:PkgConfig::packing>
                        "$<INSTALL_INTERFACE:${packing_LIBRARIES}>")
endif()

tenon_shared_library(tenon-runtime tenon_runtime)
