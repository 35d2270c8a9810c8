# tenon-run is the command's own run, bench and inspect. This folder stands in for the libraries that they call.
set(shared
    cli/arguments.c cli/bench.c cli/dispatch.c cli/help.c cli/inputs.c cli/inspect.c cli/labels.c cli/print.c
    cli/result_files.c cli/run.c cli/session.c cli/summary.c cli/table.c
    compiler/base/arena.c compiler/base/buffer.c compiler/base/error.c compiler/base/file.c
    compiler/base/json_writer.c compiler/base/key.c compiler/base/limits.c compiler/base/map.c
    compiler/base/path.c compiler/base/plain_locale.c compiler/base/caller.c compiler/base/staged_file.c
    compiler/base/text.c compiler/base/timing.c
    compiler/data/folder.c compiler/data/npy_header.c compiler/data/npy_read.c compiler/data/npy_write.c
    compiler/data/operands.c compiler/data/samples.c compiler/data/scaling.c compiler/data/view.c
    compiler/base/bytes.c compiler/report/inspect/describe_bundle.c compiler/backend/program/unbundle.c compiler/data/within.c
    compiler/backend/program/lifetimes.c compiler/backend/program/overlap.c compiler/backend/program/program.c compiler/backend/program/records.c)
list(TRANSFORM shared PREPEND ${PROJECT_SOURCE_DIR}/)
add_library(runner_shared OBJECT ${shared})
set_target_properties(runner_shared PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # or they would be linted twice
target_include_directories(runner_shared PUBLIC ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/json)
target_compile_options(runner_shared PUBLIC ${TENON_WARNINGS})
target_link_libraries(runner_shared PUBLIC tenon_runtime)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(tenon-run ${sources})
set_target_properties(tenon-run PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(tenon-run PRIVATE runner_shared $<$<BOOL:${TENON_STATIC_RUNNER}>:-static>)
