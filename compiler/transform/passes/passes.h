/* Graph rewrites that keep the results, apart from float rounding and the sign of zero. Each takes time in proportion
 * to the graph's size, and removes dead code. Except for tn_fuse_integers, each keeps every quantisation where it
 * is. */
#ifndef TN_PASSES_PASSES_H
#define TN_PASSES_PASSES_H

#include "compiler/graph/graph.h"

typedef tenon_status tn_pass(tn_graph *graph, tenon_error *error);

/* Runs the passes that are listed at the end of this file, some more than once. The result suits both lowering and
 * export. */
tenon_status tn_optimize(tn_graph *graph, tenon_error *error);

/* Makes every convolution and pool channels-first. Transposes remain at the inputs and outputs, and before any
 * operator that depends on the order of elements. */
tenon_status tn_make_channels_first(tn_graph *graph, tenon_error *error);

/* Puts integer operators in place of float ones between dequantisation and quantisation, and folds the constants that
 * are still dequantised. It comes after tn_optimize and before lowering or evaluation, and is not for export. */
tenon_status tn_fuse_integers(tn_graph *graph, tenon_error *error);

/* Removes the channels between integer convolutions that are constant or that nothing depends on, and changes no bit of
 * any result. A tensor that loses channels is left with a multiple of `multiple`. It comes after tn_fuse_integers. */
tenon_status tn_remove_dead_channels(tn_graph *graph, int multiple, tenon_error *error);

/* These also come after tn_fuse_integers, and save work in ways that only lowering can use. */
tn_pass tn_rejoin_slices;       /* adjacent slices that are concatenated become one */
tn_pass tn_skip_unread_rows;    /* moves a slice up through matrix products, if nothing reads the other rows */
tn_pass tn_fold_gates;          /* a squeeze-excite gate joins the shortcut around it */
tn_pass tn_postpone_upsampling; /* until after the 1x1 convolution that reads it */

/* Makes float32 constants of the float16 weights that an importer left compact, as the quantiser needs them. */
tn_pass tn_widen_float16_weights;

/* As tn_widen_float16, but the model's casts of its inputs do not round. It is for inputs that will have 8 bits. */
tn_pass tn_widen_float16_from_inputs;

/* Whether a node of a fused graph computes on real numbers. Conversions and copies do not count, and neither does
 * integer arithmetic that is only carried out in float32. */
bool tn_runs_in_float(const tn_node *node);

/* ---- The passes that tn_optimize runs. Each is correct on any graph ---- */

tn_pass tn_widen_float16;              /* float16 layers compute in float32, with no rounding between them */
tn_pass tn_merge_duplicates;           /* common subexpressions, and equal small constants */
tn_pass tn_simplify_views;             /* chains of reshapes, transposes and slices; gathers that are slices */
tn_pass tn_simplify_arithmetic;        /* identities, clamps, small powers, needless broadcasts and casts */
tn_pass tn_reduce_global_pools;        /* a pool that covers the whole map becomes a reduction */
tn_pass tn_sink_transposes;            /* moves each towards a place where it vanishes */
tn_pass tn_fold_padding;               /* into the window that reads it */
tn_pass tn_recognize_activations;      /* those that were written out as formulas */
tn_pass tn_recognize_normalizations;   /* the same for layer and RMS normalisation, and softmax */
tn_pass tn_recognize_attention;        /* the scales of its queries and keys move to its scores */
tn_pass tn_recognize_embeddings;       /* a one-hot vector times a matrix becomes a gather */
tn_pass tn_recognize_dynamic_rounding; /* TN_OP_ROUND_BLOCKS, as ONNX spells it */
tn_pass tn_merge_scales;               /* a chain of constant scales and shifts becomes one product and one sum */
tn_pass tn_fold_output_scales;         /* such a product or sum goes into the weights and bias before it */
tn_pass tn_fold_input_scales;          /* or into those after it */

#endif
