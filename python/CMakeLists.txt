if(SKBUILD) # the wheel; pyproject.toml adds the package's Python files
  install(FILES $<TARGET_FILE:tenon_shared> DESTINATION tenon RENAME libtenon.so) # a wheel cannot hold links
  install(TARGETS read-hdf5 DESTINATION tenon/tenon-helpers)
  install(TARGETS tenon DESTINATION tenon/bin)
  install(FILES _tenon_command.py DESTINATION .)
else() # with BUILD/python on PYTHONPATH, the package runs from the build tree
  set(package ${CMAKE_CURRENT_BINARY_DIR}/tenon)
  file(REMOVE_RECURSE ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB sources CONFIGURE_DEPENDS tenon/*.py tenon/_live tenon/litert tenon/onnxruntime tenon/py.typed)
  foreach(target IN LISTS sources ITEMS ${PROJECT_BINARY_DIR}/libtenon.so)
    get_filename_component(name ${target} NAME)
    file(CREATE_LINK ${target} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
