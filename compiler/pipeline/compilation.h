/* One model on its way through the compiler. */
#ifndef TN_PIPELINE_COMPILATION_H
#define TN_PIPELINE_COMPILATION_H

#include "compiler/compat/kneron/configure.h"
#include "compiler/import/source.h"

typedef enum tn_compile_stage {
    TN_READ_CONFIG,
    TN_READ_MODEL,
    TN_IMPORT,
    TN_SET_PORTS,
    TN_APPLY_CONFIG,
    TN_OPTIMIZE,
    TN_QUANTIZE,
    TN_DECODE,
    TN_ROUND_TRIP,
    TN_FUSE_INTEGERS,
    TN_PRUNE,
    TN_LEGALIZE,
    TN_LOWER,
    TN_PLAN,
    TN_PACK
} tn_compile_stage;

/* It must not move once a stage has run. End it even after a failure. */
typedef struct tn_compilation {
    const char *path;      /* NULL if the config names the model */
    tenon_options options; /* a copy of the caller's, with an arena of its own, which a config file adds to */
    tn_bindings bindings;  /* how open sizes are chosen; the options give its items */
    bool quantizes, writes_onnx;
    bool keeps_rounding; /* pruning leaves out the rewrites that change it */
    bool keeps_file;     /* for another import; otherwise it is closed after the first, to save memory */

    tn_compile_stage next;
    const char *label; /* how messages name the model */
    tn_kneron_config config;
    tn_model_file own_file, *file;
    tn_graph graph;           /* when an import fails, it still lists the layers. Packing frees it */
    tenon_port *sample_ports; /* for quantising: the inputs as they were before float16 ones were widened */
    size_t reported_notes;
    tn_program program;
} tn_compilation;

/* `options` may be NULL. */
tn_compilation tn_start_compilation(const char *path, const tenon_options *options);

/* Starts from the file that `first` has parsed and keeps, without repeating its warnings or applying its config. */
tn_compilation tn_compile_again(const tn_compilation *first);

/* Runs the stages that have not run yet, up to and including `last`. Errors name the file. */
tenon_status tn_compile_through(tn_compilation *c, tn_compile_stage last, tenon_error *error);

/* Drops the graph, so that a file that was kept can be imported with other bindings. */
void tn_undo_import(tn_compilation *c);

/* Closes a file that was kept, once nothing else will be compiled from it. */
void tn_close_source(tn_compilation *c);

void tn_end_compilation(tn_compilation *c);

typedef tenon_status tn_stage_function(tn_compilation *c, tenon_error *error);
tn_stage_function tn_read_config_stage, tn_read_model_stage, tn_import_stage, tn_set_ports_stage, tn_apply_config_stage,
    tn_optimize_stage, tn_quantize_stage, tn_decode_stage, tn_round_trip_stage, tn_fuse_stage, tn_prune_stage,
    tn_legalize_stage, tn_lower_stage, tn_plan_stage, tn_pack_stage;

/* Gives the graph's new notes to the caller as warnings. */
void tn_report_notes(tn_compilation *c);

/* Writes the optimised graph as ONNX, and rewrites it on the way. */
tenon_status tn_export_onnx(tn_compilation *c, tn_buffer *file, tenon_error *error);

/* Takes a new compilation all the way to such a file, with its batch and its other open sizes left open. */
tenon_status tn_convert(tn_compilation *c, tn_buffer *file, tenon_error *error);

/* tenon_compile_many, without its ending. */
tenon_status tn_compile_bundle(const char *const *paths, size_t count, const tenon_options *options, tn_buffer *bundle,
                               tenon_error *error);

/* The optimised "graph" or the "program", as text for a person. */
tenon_status tn_dump(const char *path, const tenon_options *options, const char *stage, tenon_bytes **text,
                     tenon_error *error);

/* Ends a public call. It fails one that was cancelled, since work that was cut short may have passed for a model's own
 * failure, and gives the error its final form. */
tenon_status tn_end_call(tenon_status status, const tenon_options *options, tenon_error *error);

#endif
