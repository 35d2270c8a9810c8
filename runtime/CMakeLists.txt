file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
find_package(Threads REQUIRED)

add_library(tenon_runtime STATIC ${sources})
target_include_directories(tenon_runtime PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(tenon_runtime PRIVATE ${TENON_WARNINGS})
target_link_libraries(tenon_runtime PUBLIC Threads::Threads m)
