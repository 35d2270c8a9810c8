#include "compiler/import/tflite/operators.h"

#include "compiler/import/import.h"

enum {
    CODE_OLD_BUILTIN = 0,
    CODE_CUSTOM_NAME = 1,
    CODE_BUILTIN = 3
};

#define BUILTIN_CUSTOM 32
#define BUILTIN_PLACEHOLDER 127

/* By BuiltinOperator number: name, handler, required inputs, options type, variant. */
static const tn_tflite_operator builtins[] = {
    [0] = {"ADD", tn_tflite_fused_binary, 2, 11, TN_FN_ADD},
    [1] = {"AVERAGE_POOL_2D", tn_tflite_pool, 1, 5, TN_POOL_AVERAGE},
    [2] = {"CONCATENATION", tn_tflite_concatenation, 1, 10, 0},
    [3] = {"CONV_2D", tn_tflite_conv_2d, 2, 1, 0},
    [4] = {"DEPTHWISE_CONV_2D", tn_tflite_depthwise_conv_2d, 2, 2, 0},
    [5] = {"DEPTH_TO_SPACE", tn_tflite_depth_to_space, 1, 94, 0},
    [6] = {"DEQUANTIZE", tn_tflite_identity, 1, 0, 0},
    [7] = {"EMBEDDING_LOOKUP", tn_tflite_embedding_lookup, 2, 0, 0},
    [8] = {"FLOOR", tn_tflite_unary, 1, 0, TN_FN_FLOOR},
    [9] = {"FULLY_CONNECTED", tn_tflite_fully_connected, 2, 8, 0},
    [10] = {.name = "HASHTABLE_LOOKUP"},
    [11] = {"L2_NORMALIZATION", tn_tflite_l2_normalization, 1, 12, 0},
    [12] = {"L2_POOL_2D", tn_tflite_l2_pool, 1, 5, 0},
    [13] = {"LOCAL_RESPONSE_NORMALIZATION", tn_tflite_local_response_normalization, 1, 13, 0},
    [14] = {"LOGISTIC", tn_tflite_unary, 1, 0, TN_FN_SIGMOID},
    [15] = {.name = "LSH_PROJECTION"},
    [16] = {"LSTM", tn_tflite_lstm, 1, 14, 0},
    [17] = {"MAX_POOL_2D", tn_tflite_pool, 1, 5, TN_POOL_MAX},
    [18] = {"MUL", tn_tflite_fused_binary, 2, 21, TN_FN_MUL},
    [19] = {"RELU", tn_tflite_relu, 1, 0, TN_TFLITE_RELU},
    [20] = {"RELU_N1_TO_1", tn_tflite_relu, 1, 0, TN_TFLITE_RELU_N1_TO_1},
    [21] = {"RELU6", tn_tflite_relu, 1, 0, TN_TFLITE_RELU6},
    [22] = {"RESHAPE", tn_tflite_reshape, 1, 17, 0},
    [23] = {"RESIZE_BILINEAR", tn_tflite_resize_bilinear, 2, 15, 0},
    [24] = {"RNN", tn_tflite_rnn, 5, 7, 0},
    [25] = {"SOFTMAX", tn_tflite_softmax, 1, 9, 0},
    [26] = {"SPACE_TO_DEPTH", tn_tflite_space_to_depth, 1, 19, 0},
    [27] = {"SVDF", tn_tflite_svdf, 3, 6, 0},
    [28] = {"TANH", tn_tflite_unary, 1, 0, TN_FN_TANH},
    [29] = {.name = "CONCAT_EMBEDDINGS"},
    [30] = {.name = "SKIP_GRAM"},
    [31] = {.name = "CALL"},
    [32] = {.name = "CUSTOM"},
    [33] = {.name = "EMBEDDING_LOOKUP_SPARSE"},
    [34] = {"PAD", tn_tflite_pad, 2, 0, 0},
    [35] = {"UNIDIRECTIONAL_SEQUENCE_RNN", tn_tflite_sequence_rnn, 5, 31, 0},
    [36] = {"GATHER", tn_tflite_gather, 2, 23, 0},
    [37] = {"BATCH_TO_SPACE_ND", tn_tflite_batch_to_space, 3, 0, 0},
    [38] = {"SPACE_TO_BATCH_ND", tn_tflite_space_to_batch, 3, 0, 0},
    [39] = {"TRANSPOSE", tn_tflite_transpose, 2, 0, 0},
    [40] = {"MEAN", tn_tflite_reduce, 2, 27, TN_REDUCE_MEAN},
    [41] = {"SUB", tn_tflite_fused_binary, 2, 28, TN_FN_SUB},
    [42] = {"DIV", tn_tflite_fused_binary, 2, 29, TN_FN_DIV},
    [43] = {"SQUEEZE", tn_tflite_squeeze, 1, 30, 0},
    [44] = {"UNIDIRECTIONAL_SEQUENCE_LSTM", tn_tflite_sequence_lstm, 1, 71, 0},
    [45] = {"STRIDED_SLICE", tn_tflite_strided_slice, 4, 32, 0},
    [46] = {"BIDIRECTIONAL_SEQUENCE_RNN", tn_tflite_bidirectional_rnn, 9, 70, 0},
    [47] = {"EXP", tn_tflite_unary, 1, 0, TN_FN_EXP},
    [48] = {"TOPK_V2", tn_tflite_top_k, 2, 0, 0},
    [49] = {"SPLIT", tn_tflite_split, 2, 0, 0},
    [50] = {"LOG_SOFTMAX", tn_tflite_log_softmax, 1, 0, 0},
    [51] = {.name = "DELEGATE"},
    [52] = {"BIDIRECTIONAL_SEQUENCE_LSTM", tn_tflite_bidirectional_lstm, 1, 69, 0},
    [53] = {"CAST", tn_tflite_cast, 1, 0, 0},
    [54] = {"PRELU", tn_tflite_binary, 2, 0, TN_FN_PRELU},
    [55] = {"MAXIMUM", tn_tflite_binary, 2, 0, TN_FN_MAX},
    [56] = {"ARG_MAX", tn_tflite_arg_reduce, 2, 0, true},
    [57] = {"MINIMUM", tn_tflite_binary, 2, 0, TN_FN_MIN},
    [58] = {"LESS", tn_tflite_binary, 2, 0, TN_FN_LESS},
    [59] = {"NEG", tn_tflite_unary, 1, 0, TN_FN_NEG},
    [60] = {"PADV2", tn_tflite_pad, 2, 0, 0},
    [61] = {"GREATER", tn_tflite_swapped_binary, 2, 0, TN_FN_LESS},
    [62] = {"GREATER_EQUAL", tn_tflite_swapped_binary, 2, 0, TN_FN_LESS_EQUAL},
    [63] = {"LESS_EQUAL", tn_tflite_binary, 2, 0, TN_FN_LESS_EQUAL},
    [64] = {"SELECT", tn_tflite_select, 3, 0, 0},
    [65] = {"SLICE", tn_tflite_slice, 3, 0, 0},
    [66] = {"SIN", tn_tflite_unary, 1, 0, TN_FN_SIN},
    [67] = {"TRANSPOSE_CONV", tn_tflite_transpose_conv, 3, 49, 0},
    [68] = {"SPARSE_TO_DENSE", tn_tflite_sparse_to_dense, 4, 0, 0},
    [69] = {"TILE", tn_tflite_tile, 2, 0, 0},
    [70] = {"EXPAND_DIMS", tn_tflite_expand_dims, 2, 0, 0},
    [71] = {"EQUAL", tn_tflite_binary, 2, 0, TN_FN_EQUAL},
    [72] = {"NOT_EQUAL", tn_tflite_not_equal, 2, 0, 0},
    [73] = {"LOG", tn_tflite_unary, 1, 0, TN_FN_LOG},
    [74] = {"SUM", tn_tflite_reduce, 2, 27, TN_REDUCE_SUM},
    [75] = {"SQRT", tn_tflite_unary, 1, 0, TN_FN_SQRT},
    [76] = {"RSQRT", tn_tflite_rsqrt, 1, 0, 0},
    [77] = {"SHAPE", tn_tflite_shape, 1, 0, 0},
    [78] = {"POW", tn_tflite_binary, 2, 0, TN_FN_POW},
    [79] = {"ARG_MIN", tn_tflite_arg_reduce, 2, 0, false},
    [80] = {"FAKE_QUANT", tn_tflite_fake_quant, 1, 58, 0},
    [81] = {"REDUCE_PROD", tn_tflite_reduce, 2, 27, TN_REDUCE_PRODUCT},
    [82] = {"REDUCE_MAX", tn_tflite_reduce, 2, 27, TN_REDUCE_MAX},
    [83] = {"PACK", tn_tflite_pack, 1, 59, 0},
    [84] = {"LOGICAL_OR", tn_tflite_binary, 2, 0, TN_FN_OR},
    [85] = {"ONE_HOT", tn_tflite_one_hot, 4, 61, 0},
    [86] = {"LOGICAL_AND", tn_tflite_binary, 2, 0, TN_FN_AND},
    [87] = {"LOGICAL_NOT", tn_tflite_unary, 1, 0, TN_FN_NOT},
    [88] = {"UNPACK", tn_tflite_unpack, 1, 64, 0},
    [89] = {"REDUCE_MIN", tn_tflite_reduce, 2, 27, TN_REDUCE_MIN},
    [90] = {"FLOOR_DIV", tn_tflite_floor_div, 2, 0, 0},
    [91] = {"REDUCE_ANY", tn_tflite_reduce, 2, 27, TN_REDUCE_MAX},
    [92] = {"SQUARE", tn_tflite_square, 1, 0, 0},
    [93] = {"ZEROS_LIKE", tn_tflite_zeros_like, 1, 0, 0},
    [94] = {"FILL", tn_tflite_fill, 2, 0, 0},
    [95] = {"FLOOR_MOD", tn_tflite_binary, 2, 0, TN_FN_FLOOR_MOD},
    [96] = {"RANGE", tn_tflite_range, 3, 0, 0},
    [97] = {"RESIZE_NEAREST_NEIGHBOR", tn_tflite_resize_nearest, 2, 74, 0},
    [98] = {"LEAKY_RELU", tn_tflite_leaky_relu, 1, 75, 0},
    [99] = {"SQUARED_DIFFERENCE", tn_tflite_squared_difference, 2, 0, 0},
    [100] = {"MIRROR_PAD", tn_tflite_mirror_pad, 2, 77, 0},
    [101] = {"ABS", tn_tflite_unary, 1, 0, TN_FN_ABS},
    [102] = {"SPLIT_V", tn_tflite_split_v, 3, 0, 0},
    [103] = {.name = "UNIQUE"},
    [104] = {"CEIL", tn_tflite_unary, 1, 0, TN_FN_CEIL},
    [105] = {"REVERSE_V2", tn_tflite_reverse, 2, 0, 0},
    [106] = {"ADD_N", tn_tflite_add_n, 1, 0, 0},
    [107] = {"GATHER_ND", tn_tflite_gather_nd, 2, 0, 0},
    [108] = {"COS", tn_tflite_unary, 1, 0, TN_FN_COS},
    [109] = {"WHERE", tn_tflite_where, 1, 0, 0},
    [110] = {"RANK", tn_tflite_rank, 1, 0, 0},
    [111] = {"ELU", tn_tflite_elu, 1, 0, 0},
    [112] = {"REVERSE_SEQUENCE", tn_tflite_reverse_sequence, 2, 87, 0},
    [113] = {"MATRIX_DIAG", tn_tflite_matrix_diag, 1, 0, 0},
    [114] = {"QUANTIZE", tn_tflite_identity, 1, 0, 0},
    [115] = {"MATRIX_SET_DIAG", tn_tflite_matrix_set_diag, 2, 0, 0},
    [116] = {"ROUND", tn_tflite_unary, 1, 0, TN_FN_ROUND},
    [117] = {"HARD_SWISH", tn_tflite_unary, 1, 0, TN_FN_HARD_SWISH},
    [118] = {"IF", tn_tflite_if, 1, 92, 0},
    [119] = {"WHILE", tn_tflite_while, 0, 93, 0},
    [120] = {"NON_MAX_SUPPRESSION_V4", tn_tflite_non_max_suppression, 5, 0, false},
    [121] = {"NON_MAX_SUPPRESSION_V5", tn_tflite_non_max_suppression, 6, 0, true},
    [122] = {"SCATTER_ND", tn_tflite_scatter_nd, 3, 0, 0},
    [123] = {"SELECT_V2", tn_tflite_select_v2, 3, 0, 0},
    [124] = {"DENSIFY", tn_tflite_densify, 1, 0, 0},
    [125] = {"SEGMENT_SUM", tn_tflite_segment_sum, 2, 0, 0},
    [126] = {"BATCH_MATMUL", tn_tflite_batch_matmul, 2, 101, 0},
    [127] = {.name = "PLACEHOLDER_FOR_GREATER_OP_CODES"},
    [128] = {"CUMSUM", tn_tflite_cumsum, 2, 102, 0},
    [129] = {"CALL_ONCE", tn_tflite_call_once, 0, 103, 0},
    [130] = {"BROADCAST_TO", tn_tflite_broadcast_to, 2, 0, 0},
    [131] = {"RFFT2D", tn_tflite_rfft_2d, 2, 0, 0},
    [132] = {"CONV_3D", tn_tflite_conv_3d, 2, 106, 0},
    [133] = {"IMAG", tn_tflite_complex_part, 1, 0, 1},
    [134] = {"REAL", tn_tflite_complex_part, 1, 0, 0},
    [135] = {"COMPLEX_ABS", tn_tflite_complex_abs, 1, 0, 0},
    [136] = {.name = "HASHTABLE"},
    [137] = {.name = "HASHTABLE_FIND"},
    [138] = {.name = "HASHTABLE_IMPORT"},
    [139] = {.name = "HASHTABLE_SIZE"},
    [140] = {"REDUCE_ALL", tn_tflite_reduce, 2, 27, TN_REDUCE_MIN},
    [141] = {"CONV_3D_TRANSPOSE", tn_tflite_conv_3d_transpose, 3, 106, 0},
    [142] = {"VAR_HANDLE", tn_tflite_var_handle, 0, 111, 0},
    [143] = {"READ_VARIABLE", tn_tflite_read_variable, 1, 0, 0},
    [144] = {"ASSIGN_VARIABLE", tn_tflite_assign_variable, 2, 0, 0},
    [145] = {"BROADCAST_ARGS", tn_tflite_broadcast_args, 2, 0, 0},
    [146] = {"RANDOM_STANDARD_NORMAL", tn_tflite_random, 1, 114, true},
    [147] = {"BUCKETIZE", tn_tflite_bucketize, 1, 115, 0},
    [148] = {"RANDOM_UNIFORM", tn_tflite_random, 1, 114, false},
    [149] = {"MULTINOMIAL", tn_tflite_multinomial, 2, 114, 0},
    [150] = {"GELU", tn_tflite_gelu, 1, 116, 0},
    [151] = {"DYNAMIC_UPDATE_SLICE", tn_tflite_dynamic_update_slice, 3, 0, 0},
    [152] = {"RELU_0_TO_1", tn_tflite_relu_0_to_1, 1, 0, 0},
    [153] = {"UNSORTED_SEGMENT_PROD", tn_tflite_unsorted_segment, 3, 0, TN_SCATTER_MUL},
    [154] = {"UNSORTED_SEGMENT_MAX", tn_tflite_unsorted_segment, 3, 0, TN_SCATTER_MAX},
    [155] = {"UNSORTED_SEGMENT_SUM", tn_tflite_unsorted_segment, 3, 0, TN_SCATTER_ADD},
    [156] = {"ATAN2", tn_tflite_atan2, 2, 0, 0},
    [157] = {"UNSORTED_SEGMENT_MIN", tn_tflite_unsorted_segment, 3, 0, TN_SCATTER_MIN},
    [158] = {"SIGN", tn_tflite_unary, 1, 0, TN_FN_SIGN},
    [159] = {"BITCAST", tn_tflite_bitcast, 1, 0, 0},
    [160] = {"BITWISE_XOR", tn_tflite_binary, 2, 0, TN_FN_XOR},
    [161] = {"RIGHT_SHIFT", tn_tflite_binary, 2, 0, TN_FN_SHIFT_RIGHT},
    [162] = {.name = "STABLEHLO_LOGISTIC"},
    [163] = {"STABLEHLO_ADD", tn_tflite_binary, 2, 0, TN_FN_ADD},
    [164] = {.name = "STABLEHLO_DIVIDE"},
    [165] = {"STABLEHLO_MULTIPLY", tn_tflite_binary, 2, 0, TN_FN_MUL},
    [166] = {"STABLEHLO_MAXIMUM", tn_tflite_binary, 2, 0, TN_FN_MAX},
    [167] = {.name = "STABLEHLO_RESHAPE"},
    [168] = {.name = "STABLEHLO_CLAMP"},
    [169] = {.name = "STABLEHLO_CONCATENATE"},
    [170] = {.name = "STABLEHLO_BROADCAST_IN_DIM"},
    [171] = {.name = "STABLEHLO_CONVOLUTION"},
    [172] = {.name = "STABLEHLO_SLICE"},
    [173] = {.name = "STABLEHLO_CUSTOM_CALL"},
    [174] = {.name = "STABLEHLO_REDUCE"},
    [175] = {.name = "STABLEHLO_ABS"},
    [176] = {"STABLEHLO_AND", tn_tflite_binary, 2, 0, TN_FN_AND},
    [177] = {.name = "STABLEHLO_COSINE"},
    [178] = {.name = "STABLEHLO_EXPONENTIAL"},
    [179] = {.name = "STABLEHLO_FLOOR"},
    [180] = {.name = "STABLEHLO_LOG"},
    [181] = {"STABLEHLO_MINIMUM", tn_tflite_binary, 2, 0, TN_FN_MIN},
    [182] = {.name = "STABLEHLO_NEGATE"},
    [183] = {"STABLEHLO_OR", tn_tflite_binary, 2, 0, TN_FN_OR},
    [184] = {.name = "STABLEHLO_POWER"},
    [185] = {.name = "STABLEHLO_REMAINDER"},
    [186] = {.name = "STABLEHLO_RSQRT"},
    [187] = {.name = "STABLEHLO_SELECT"},
    [188] = {.name = "STABLEHLO_SUBTRACT"},
    [189] = {.name = "STABLEHLO_TANH"},
    [190] = {"STABLEHLO_SCATTER", tn_tflite_stablehlo_scatter, 3, 0, 0},
    [191] = {.name = "STABLEHLO_COMPARE"},
    [192] = {.name = "STABLEHLO_CONVERT"},
    [193] = {.name = "STABLEHLO_DYNAMIC_SLICE"},
    [194] = {.name = "STABLEHLO_DYNAMIC_UPDATE_SLICE"},
    [195] = {"STABLEHLO_PAD", tn_tflite_stablehlo_pad, 2, 0, 0},
    [196] = {.name = "STABLEHLO_IOTA"},
    [197] = {.name = "STABLEHLO_DOT_GENERAL"},
    [198] = {"STABLEHLO_REDUCE_WINDOW", tn_tflite_stablehlo_reduce_window, 2, 0, 0},
    [199] = {.name = "STABLEHLO_SORT"},
    [200] = {.name = "STABLEHLO_WHILE"},
    [201] = {"STABLEHLO_GATHER", tn_tflite_stablehlo_gather, 2, 0, 0},
    [202] = {.name = "STABLEHLO_TRANSPOSE"},
    [203] = {"DILATE", tn_tflite_dilate, 3, 0, 0},
    [204] = {.name = "STABLEHLO_RNG_BIT_GENERATOR"},
    [205] = {"REDUCE_WINDOW", tn_tflite_reduce_window, 5, 0, 0},
    [206] = {"STABLEHLO_COMPOSITE", tn_tflite_composite, 0, 0, 0},
    [207] = {"STABLEHLO_SHIFT_LEFT", tn_tflite_binary, 2, 0, TN_FN_SHIFT_LEFT},
    [208] = {.name = "STABLEHLO_CBRT"},
    [209] = {.name = "STABLEHLO_CASE"},
};

static const tn_tflite_operator customs[] = {
    {"Convolution2DTransposeBias", tn_tflite_mediapipe_transpose_conv, 3, 0, 0},
    {"TFLite_Detection_PostProcess", tn_tflite_detection_postprocess, 3, 0, 0},
};

/* What to tell the user about custom operators whose names start in these ways. The last matches any. */
static const struct {
    const char *prefix, *advice;
} custom_advice[] = {
    {"edgetpu", "the model was compiled for the Edge TPU; use the file that was given to the Edge TPU compiler"},
    {"ethos-u", "the model was compiled for an Ethos-U; use the file that was given to Vela"},
    {"Flex", "a Flex operator needs TensorFlow; convert the model again without SELECT_TF_OPS"},
    {"", "a custom operator, whose code is not in the file"},
};

/* Old files have only the one-byte field, which newer ones cap at 127. */
static int32_t builtin_number(tn_flat_table code)
{
    int32_t old = tn_flat_byte(code, CODE_OLD_BUILTIN);
    int32_t number = tn_flat_int(code, CODE_BUILTIN);
    return number > old ? number : old;
}

tn_tflite_operator tn_tflite_find_operator(tn_flat_table code)
{
    size_t number = (size_t)builtin_number(code);
    if (number != BUILTIN_CUSTOM)
        return number < TN_COUNT(builtins) ? builtins[number] : (tn_tflite_operator){.name = "Unknown"};
    const char *name = tn_flat_string(code, CODE_CUSTOM_NAME);
    for (size_t i = 0; i < TN_COUNT(customs); i++)
        if (strcmp(name, customs[i].name) == 0)
            return customs[i];
    return (tn_tflite_operator){.name = name};
}

void tn_tflite_refuse_operator(tn_builder *b, tn_flat_table code)
{
    int32_t number = builtin_number(code);
    if (number != BUILTIN_CUSTOM) {
        tn_refuse(b, "TFLite builtin operator %d is not implemented", (int)number);
        return;
    }
    const char *name = tn_flat_string(code, CODE_CUSTOM_NAME);
    size_t i = 0;
    while (strncmp(name, custom_advice[i].prefix, strlen(custom_advice[i].prefix)) != 0)
        i++;
    tn_refuse(b, "%s", custom_advice[i].advice);
}

void tn_list_tflite_operators(tn_operator_visitor *visit, void *context)
{
    for (size_t i = 0; i < TN_COUNT(builtins); i++)
        if (i != BUILTIN_CUSTOM && i != BUILTIN_PLACEHOLDER)
            visit(context, &(tn_listed_operator){
                               .name = builtins[i].name, .kind = "builtin", .supported = builtins[i].handler != NULL});
    for (size_t i = 0; i < TN_COUNT(customs); i++)
        visit(context, &(tn_listed_operator){.name = customs[i].name, .kind = "custom", .supported = true});
}
