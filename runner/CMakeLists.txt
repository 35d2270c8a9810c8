# tenon-run is the command's own run, bench and inspect, with those of the library's files that need only libc.
set(cli arguments bench boxes dispatch help inspect invented_inputs labels print result_files run session summary)
set(library
    base/arena base/buffer base/bytes base/caller base/csv base/error base/file base/json_writer base/key base/limits base/map
    base/path base/plain_locale base/staged_file base/text base/text_file base/timing
    data/array_shape data/class_names data/convert data/folder data/npy_header data/npy_read data/npy_write data/port_shape
    data/raw data/sample_file data/sample_set data/samples data/scaling data/table data/table_samples data/view data/within
    backend/program/lifetimes backend/program/overlap backend/program/program backend/program/records
    backend/program/slots backend/program/unbundle report/inspect/description report/inspect/json report/vision/mask
    options/options options/run options/values compat/neo/errors pipeline/open_bundle)
list(TRANSFORM cli REPLACE ".+" ${PROJECT_SOURCE_DIR}/cli/\\0.c)
list(TRANSFORM library REPLACE ".+" ${PROJECT_SOURCE_DIR}/compiler/\\0.c)
add_library(runner_shared OBJECT ${cli} ${library})
set_target_properties(runner_shared PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # or they would be linted twice
target_include_directories(runner_shared PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(runner_shared PUBLIC ${TENON_WARNINGS})
target_link_libraries(runner_shared PUBLIC tenon_runtime)

add_executable(tenon-run main.c)
set_target_properties(tenon-run PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(tenon-run PRIVATE runner_shared $<$<BOOL:${TENON_STATIC_RUNNER}>:-static>)
