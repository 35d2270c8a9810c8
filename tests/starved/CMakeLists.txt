# tenon-starved is the command with allocations that fail on request. The linker diverts them, so the product has no hook.
get_target_property(sources tenon SOURCES)
add_library(starved_command OBJECT ${sources})
set_target_properties(starved_command PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # or they would be linted twice
target_include_directories(starved_command PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(starved_command PUBLIC ${TENON_WARNINGS})
get_target_property(libraries tenon LINK_LIBRARIES)
target_link_libraries(starved_command PUBLIC ${libraries})

add_executable(tenon-starved starve.c)
set_target_properties(tenon-starved PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(tenon-starved PRIVATE starved_command)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS starve.c)
file(READ starve.c text)
string(REGEX MATCHALL "\n(WRAP|FALLIBLE|COMMAND)\\([a-z_0-9]+" wrappers "${text}")
list(TRANSFORM wrappers REPLACE "^[^(]+\\(" "LINKER:--wrap=")
target_link_options(tenon-starved PRIVATE ${wrappers})
