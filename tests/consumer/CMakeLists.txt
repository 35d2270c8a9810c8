# Another project's use of Tenon. It is C++ only, and finds Tenon unless TENON_SOURCE names a checkout to fetch.
cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES CXX)

if(TENON_SOURCE)
  include(FetchContent)
  FetchContent_Declare(tenon SOURCE_DIR ${TENON_SOURCE})
  FetchContent_MakeAvailable(tenon)
else()
  find_package(tenon ${WANTED_VERSION} REQUIRED COMPONENTS ${WANTED_COMPONENTS})
endif()

# The tests copy examples/c/run_once.c here.
foreach(library runtime runtime_static tenon)
  add_executable(with_${library} run_once.cpp)
  target_link_libraries(with_${library} PRIVATE tenon::${library})
endforeach()
install(TARGETS with_runtime)

if(TARGET tenon::compiler)
  add_executable(with_compiler compile_model.cpp)
  target_link_libraries(with_compiler PRIVATE tenon::compiler tenon::runtime)
  add_custom_target(bundle ALL tenon::command compile ${MODEL} -o by_command.tenon VERBATIM)
endif()
