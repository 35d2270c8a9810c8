#include "compiler/emit/c_needs.h"

#include "runtime/steps/classes.h"
#include "runtime/steps/scalar.h"

/* The runtime's lists of the form X(NAME, ...), which are narrowed. */
typedef enum list {
    UNARY,
    BINARY,
    REAL,
    INTEGER,
    FOLDS,
    BYTE_MAPS,
    LIST_COUNT
} list;

#define F(name) [TN_F_##name] = #name
static const char *const function_names[TN_F_SELECT + 1] = {
    F(IDENTITY),   F(NEG),         F(ABS),        F(SQRT),      F(EXP),          F(TANH),       F(ERF),   F(SIGMOID),
    F(SOFTSIGN),   F(CLAMP),       F(LEAKY_RELU), F(ELU),       F(HARD_SIGMOID), F(HARD_SWISH), F(SILU),  F(GELU),
    F(GELU_TANH),  F(SOFTPLUS),    F(ADD),        F(SUB),       F(MUL),          F(DIV),        F(MIN),   F(MAX),
    F(PRELU),      F(SIGN),        F(FLOOR),      F(CEIL),      F(ROUND),        F(LOG),        F(SIN),   F(COS),
    F(TAN),        F(ASIN),        F(ACOS),       F(ATAN),      F(SINH),         F(COSH),       F(ASINH), F(ACOSH),
    F(ATANH),      F(NOT),         F(POW),        F(FLOOR_MOD), F(TRUNC_MOD),    F(AND),        F(OR),    F(XOR),
    F(SHIFT_LEFT), F(SHIFT_RIGHT), F(EQUAL),      F(LESS),      F(LESS_EQUAL)};
static const char *const fold_names[TN_FOLD_END] = {
    [TN_FOLD_SUM] = "SUM", [TN_FOLD_MEAN] = "MEAN", [TN_FOLD_MIN] = "MIN", [TN_FOLD_MAX] = "MAX"};
static const char *const byte_map_names[TN_BYTES_END] = {
    [TN_BYTES_QUANTIZE] = "QUANTIZE", [TN_BYTES_DEQUANTIZE] = "DEQUANTIZE",
    [TN_BYTES_FLIP] = "FLIP",         [TN_BYTES_LOOKUP] = "LOOKUP",
    [TN_BYTES_ADD] = "ADD",           [TN_BYTES_MUL] = "MUL"};

static const struct {
    const char *macro, *const *names;
} lists[LIST_COUNT] = {
    [UNARY] = {"UNARY_FUNCTIONS", function_names}, [BINARY] = {"BINARY_FUNCTIONS", function_names},
    [REAL] = {"REAL_FUNCTIONS", function_names},   [INTEGER] = {"INTEGER_FUNCTIONS", function_names},
    [FOLDS] = {"FOLD_KINDS", fold_names},          [BYTE_MAPS] = {"BYTE_MAPS", byte_map_names},
};

/* The fields of the two tables. Those of windows are in the order of TN_WINDOW_*. */
typedef enum kernel {
    FLOAT_TILES,
    FLOAT_DEPTHWISE,
    FLOAT_MAX_POOL,
    FLOAT_AVERAGE_POOL,
    UNARY_MAPS,
    BINARY_MAPS,
    FOLD_COLUMNS,
    FOLD_ROW,
    SOFTMAX,
    NORMALIZE,
    BLEND,
    INTEGER_TILES,
    INTEGER_DEPTHWISE,
    INTEGER_MAX_POOL,
    INTEGER_AVERAGE_POOL,
    SUM_ROWS,
    MAPS_OF_BYTES,
    DSP_ADD,
    KERNEL_COUNT
} kernel;

static const char *const portable[KERNEL_COUNT] = {
    [FLOAT_TILES] = ".float_tiles = &portable_tiles",
    [FLOAT_DEPTHWISE] = ".window[TN_WINDOW_DEPTHWISE] = float_depthwise_row",
    [FLOAT_MAX_POOL] = ".window[TN_WINDOW_MAX] = float_max_pool_row",
    [FLOAT_AVERAGE_POOL] = ".window[TN_WINDOW_AVERAGE] = float_average_pool_row",
    [UNARY_MAPS] = ".unary = {UNARY_FUNCTIONS(LIST_UNARY)}",
    [BINARY_MAPS] = ".binary = {BINARY_FUNCTIONS(LIST_BINARY)}",
    [FOLD_COLUMNS] = ".fold_columns = {FOLD_KINDS(LIST_FOLD_COLUMNS)}",
    [FOLD_ROW] = ".fold_row = {FOLD_KINDS(LIST_FOLD_ROW)}",
    [SOFTMAX] = ".softmax = float_softmax",
    [NORMALIZE] = ".normalize = float_normalize",
    [BLEND] = ".blend = float_blend",
    [INTEGER_TILES] = ".tiles = {&wide_tiles, &wide_tiles}",
    [INTEGER_DEPTHWISE] = ".depthwise = {plain_depthwise_row, plain_depthwise_row}",
    [INTEGER_MAX_POOL] = ".max_pool = byte_max_pool_row",
    [INTEGER_AVERAGE_POOL] = ".average_pool = byte_average_pool_row",
    [SUM_ROWS] = ".sum_rows = sum_byte_rows",
    [MAPS_OF_BYTES] = ".map = {BYTE_MAPS(LIST_BYTE_MAP)}",
};

/* What replaces those on a CPU with Arm's DSP instructions. */
static const char *const dsp[KERNEL_COUNT] = {
    [INTEGER_TILES] = ".tiles = {&dsp_tiles, &dsp_tiles}",
    [INTEGER_DEPTHWISE] = ".depthwise = {dsp_depthwise_row, dsp_depthwise_row}",
    [DSP_ADD] = ".map[TN_BYTES_ADD] = dsp_add_bytes",
};

#define KIND_NAME(KIND, name) [TN_STEP_##KIND] = #KIND,
static const char *const kind_names[] = {TN_STEP_CLASSES(KIND_NAME)};

typedef struct needs {
    bool dsp;
    const tn_step_class *classes[TN_COUNT(kind_names)]; /* by kind */
    bool kernels[KERNEL_COUNT];
    const char *entries[LIST_COUNT][TN_F_SELECT + 1]; /* by number: the name, if it is needed */
} needs;

/* ---- What each step calls ---- */

static void need_entry(needs *n, kernel field, list from, uint32_t number)
{
    n->kernels[field] = true;
    n->entries[from][number] = lists[from].names[number];
}

static void need_function(needs *n, uint32_t function)
{
    if (function < TN_F_ADD)
        need_entry(n, UNARY_MAPS, UNARY, function);
    else
        need_entry(n, BINARY_MAPS, BINARY, function);
}

static void need_activation(needs *n, const tn_call *activation)
{
    if (activation->function != TN_F_IDENTITY)
        need_function(n, activation->function);
}

static void need_scalar_function(needs *n, uint32_t dtype, uint32_t function)
{
    n->entries[tn_family_of(dtype) == TN_REAL ? REAL : INTEGER][function] = function_names[function];
}

static void need_byte_map(needs *n, uint32_t kind)
{
    if (n->dsp && kind == TN_BYTES_ADD)
        n->kernels[DSP_ADD] = true;
    else
        need_entry(n, MAPS_OF_BYTES, BYTE_MAPS, kind);
}

static void need_float_layer(needs *n, kernel field, const tn_epilogue *epilogue)
{
    n->kernels[field] = true;
    if (epilogue->slopes.buffer)
        need_function(n, TN_F_PRELU);
    else
        need_activation(n, &epilogue->activation);
}

static void need_integer_layer(needs *n, kernel field, const tn_int_epilogue *epilogue)
{
    n->kernels[field] = true;
    if (epilogue->residual.first.buffer)
        need_byte_map(n, TN_BYTES_ADD);
    if (epilogue->table.buffer)
        need_byte_map(n, TN_BYTES_LOOKUP);
}

static void need_map(needs *n, const tn_map_step *s)
{
    bool binary = s->operands[2].first.buffer;
    need_function(n, binary ? s->function : s->activation.function);
    if (binary && s->activation.function != TN_F_CLAMP)
        need_activation(n, &s->activation);
}

static void need_scan(needs *n, const tn_scan_step *s)
{
    need_scalar_function(n, s->dtype, tn_fold_function(s->kind));
    if (s->kind == TN_FOLD_MEAN)
        need_scalar_function(n, s->dtype, TN_F_DIV);
}

static void need_recurrent(needs *n, const tn_recurrent_step *s)
{
    static const uint32_t arithmetic[] = {TN_F_ADD, TN_F_SUB, TN_F_MUL, TN_F_CLAMP};
    n->kernels[FLOAT_TILES] = true;
    for (size_t i = 0; i < TN_COUNT(arithmetic); i++)
        need_function(n, arithmetic[i]);
    need_activation(n, &s->gate);
    need_activation(n, &s->candidate);
    need_activation(n, &s->output);
}

#define RECORD(name) ((const tn_##name##_step *)step)

static void need_kernels(needs *n, const tn_step *step)
{
    switch (step->kind) {
    case TN_STEP_MAP:
        need_map(n, RECORD(map));
        break;
    case TN_STEP_SCALAR_MAP:
        need_scalar_function(n, RECORD(scalar_map)->input_dtype, RECORD(scalar_map)->call.function);
        break;
    case TN_STEP_SCATTER:
        need_scalar_function(n, RECORD(scatter)->dtype, RECORD(scatter)->function);
        break;
    case TN_STEP_SCAN:
        need_scan(n, RECORD(scan));
        break;
    case TN_STEP_CONV:
        need_float_layer(n, FLOAT_TILES, &RECORD(conv)->epilogue);
        break;
    case TN_STEP_WINDOW:
        need_float_layer(n, FLOAT_DEPTHWISE + RECORD(window)->window.kind, &RECORD(window)->epilogue);
        break;
    case TN_STEP_MATMUL:
        n->kernels[FLOAT_TILES] |= RECORD(matmul)->dtype == TENON_FLOAT32;
        break;
    case TN_STEP_ATTENTION:
        n->kernels[FLOAT_TILES] = n->kernels[SOFTMAX] = true;
        need_function(n, TN_F_MUL);
        break;
    case TN_STEP_REDUCE:
        need_entry(n, RECORD(reduce)->lines.inner == 1 ? FOLD_ROW : FOLD_COLUMNS, FOLDS, RECORD(reduce)->kind);
        break;
    case TN_STEP_SOFTMAX:
        n->kernels[SOFTMAX] = true;
        break;
    case TN_STEP_NORMALIZE:
        n->kernels[NORMALIZE] = true;
        break;
    case TN_STEP_RESAMPLE:
        n->kernels[BLEND] = true;
        break;
    case TN_STEP_RECURRENT:
        need_recurrent(n, RECORD(recurrent));
        break;
    case TN_STEP_BYTE_MAP:
        need_byte_map(n, RECORD(byte_map)->function.kind);
        break;
    case TN_STEP_INT_CONV:
        need_integer_layer(n, INTEGER_TILES, &RECORD(int_conv)->epilogue);
        n->kernels[SUM_ROWS] |= RECORD(int_conv)->weight_offsets.buffer != 0;
        break;
    case TN_STEP_INT_WINDOW:
        need_integer_layer(n, INTEGER_DEPTHWISE + RECORD(int_window)->window.kind, &RECORD(int_window)->epilogue);
        break;
    default: /* it calls no kernel */
        break;
    }
}

/* What follows a step's own record is the steps that it holds. */
static void need_step(needs *n, const tn_step *step)
{
    n->classes[step->kind] = tn_class_of(step);
    need_kernels(n, step);
    for (size_t at = tn_class_of(step)->record_bytes; at < step->bytes;) {
        const tn_step *member = (const void *)((const uint8_t *)step + at);
        need_step(n, member);
        at += member->bytes;
    }
}

/* ---- The tables ---- */

static void write_classes(const needs *n, tn_buffer *out)
{
    tn_buffer_format(out, "static const tn_step_class *tn_class_of(const tn_step *step)\n{\n");
    for (size_t kind = 0; kind < TN_COUNT(n->classes); kind++)
        if (n->classes[kind])
            tn_buffer_format(
                out, "    static const tn_step_class %1$s_class = {NULL, sizeof(tn_%1$s_step), NULL, run_%1$s};\n",
                n->classes[kind]->name);
    tn_buffer_format(out, "    switch (step->kind) {\n");
    for (size_t kind = 0; kind < TN_COUNT(n->classes); kind++)
        if (n->classes[kind])
            tn_buffer_format(out, "    case TN_STEP_%s:\n        return &%s_class;\n", kind_names[kind],
                             n->classes[kind]->name);
    tn_buffer_format(out, "    }\n    return NULL;\n}\n\n");
}

static void write_kernels(const needs *n, const char *declaration, kernel first, kernel end, tn_buffer *out)
{
    bool any = false;
    tn_buffer_format(out, "static const %s = {\n", declaration);
    for (kernel k = first; k < end; k++) {
        if (n->kernels[k])
            tn_buffer_format(out, "    %s,\n", n->dsp && dsp[k] ? dsp[k] : portable[k]);
        any |= n->kernels[k];
    }
    tn_buffer_format(out, any ? "};\n\n" : "    0};\n\n");
}

void tn_c_write_tables(const tn_c_model *model, tn_c_library *library, tn_buffer *out)
{
    needs n = {.dsp = model->dsp};
    for (size_t i = 0; i < model->program->steps.count; i++)
        need_step(&n, model->program->steps.items[i]);

    tn_c_load(library, "runtime/standalone/math.h");
    tn_c_load(library, "runtime/format/");
    tn_c_load(library, "runtime/steps/");
    tn_c_load(library, "runtime/kernels/multiply.c");
    tn_c_load(library,
              model->quantized ? "runtime/kernels/portable/portable_fused.c" : "runtime/kernels/portable/portable.c");
    tn_c_load(library,
              model->dsp ? "runtime/kernels/arm/dsp_integer.c" : "runtime/kernels/portable/portable_integer.c");
    tn_c_load(library, "runtime/standalone/model.h");
    for (list l = 0; l < LIST_COUNT; l++)
        tn_c_narrow_list(library, lists[l].macro, n.entries[l], TN_COUNT(n.entries[l]));

    write_classes(&n, out);
    write_kernels(&n, "tn_kernels tn_model_kernels", FLOAT_TILES, INTEGER_TILES, out);
    write_kernels(&n, "tn_integer_kernels tn_model_integers", INTEGER_TILES, KERNEL_COUNT, out);
}
