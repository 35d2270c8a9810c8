# What `cmake --install` and the .deb hold. Nothing that is installed names the prefix, so the tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(here ${CMAKE_CURRENT_BINARY_DIR})
set(cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tenon)

# Installs a target, which find_package(tenon) then offers as tenon::NAME.
function(tenon_export target name)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  # To change a RUNPATH when installing, CMake pads it with an empty entry, which means the working directory.
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} EXPORT tenon INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  add_dependencies(installable ${target})
endfunction()

# Installs NAME.pc for libNAME. Further arguments are the libraries that linking it statically needs.
function(tenon_pkg_config name description)
  file(RELATIVE_PATH to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  list(TRANSFORM ARGN PREPEND -l OUTPUT_VARIABLE private_libraries)
  list(JOIN private_libraries " " private_libraries)
  configure_file(library.pc.in ${name}.pc @ONLY)
  install(FILES ${here}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# Installs what `tenon ARGUMENTS...` prints as FOLDER/FILE.
function(tenon_install_printed folder file)
  string(MAKE_C_IDENTIFIER "print ${ARGN}" name)
  add_custom_command(OUTPUT ${name}.txt COMMAND tenon ${ARGN} > ${name}.txt DEPENDS tenon VERBATIM)
  add_custom_target(${name} DEPENDS ${name}.txt)
  add_dependencies(installable ${name})
  install(FILES ${here}/${name}.txt DESTINATION ${folder} RENAME ${file})
endfunction()

add_custom_target(installable ALL)

# ---- The runtime ----

tenon_export(tenon-runtime_shared runtime)
tenon_export(tenon_runtime runtime_static)
tenon_export(tenon-run runner)
tenon_pkg_config(tenon-runtime "Runs the neural networks that Tenon compiles" ${packing_LIBRARIES} pthread m)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

# ---- The compiler ----

if(TENON_RUNTIME_ONLY)
  set(headers image.h runtime.h types.h)
  list(TRANSFORM headers PREPEND ${PROJECT_SOURCE_DIR}/include/tenon/)
  install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tenon)
else()
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tenon TYPE INCLUDE)
  tenon_export(tenon_shared compiler)
  install(TARGETS read-hdf5 DESTINATION ${CMAKE_INSTALL_LIBDIR}/tenon-helpers)
  tenon_export(tenon command)
  tenon_pkg_config(tenon "Compiles, quantises and runs Keras, TFLite and ONNX models")
  install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC
          REGEX "/(__pycache__|CMakeLists\\.txt)$" EXCLUDE)
endif()

if(NOT TENON_RUNTIME_ONLY AND NOT CMAKE_CROSSCOMPILING) # or the command could not run here
  tenon_install_printed(${CMAKE_INSTALL_MANDIR}/man1 tenon.1 manual)
  tenon_install_printed(${CMAKE_INSTALL_DATADIR}/bash-completion/completions tenon completion bash)
  tenon_install_printed(${CMAKE_INSTALL_DATADIR}/zsh/site-functions _tenon completion zsh)
  tenon_install_printed(${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d tenon.fish completion fish)
  install(FILES tenon-run.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  include(deb.cmake)
endif()

# ---- find_package(tenon). The API only grows, so any later release will do ----

install(EXPORT tenon NAMESPACE tenon:: FILE tenonTargets.cmake DESTINATION ${cmake_dir})
write_basic_package_version_file(tenonConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES tenonConfig.cmake ${here}/tenonConfigVersion.cmake DESTINATION ${cmake_dir})
