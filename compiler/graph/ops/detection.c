/* Non-maximum suppression. */
#include "compiler/graph/ops/definition.h"

#include <inttypes.h>
#include <math.h>

static tenon_status suppress_infer(tn_inference *c)
{
    const tn_shape *scores = tn_input_shape(c->node, TN_SUPPRESS_SCORES);
    if (scores->rank != 3)
        return tn_invalid(c, "the scores must be [batch, classes, boxes], not %s", tn_shape_text(scores).text);
    TN_TRY(tn_check_input(c, TN_SUPPRESS_SCORES, "the scores", TENON_FLOAT32, *scores));
    TN_TRY(tn_check_input(c, TN_SUPPRESS_BOXES, "the boxes", TENON_FLOAT32,
                          TN_SHAPE(scores->dims[0], scores->dims[2], 4)));
    TN_TRY(tn_check_input(c, TN_SUPPRESS_MOST, "the number of boxes to select", TENON_INT64, TN_SCALAR));
    TN_TRY(tn_check_input(c, TN_SUPPRESS_OVERLAP, "the overlap threshold", TENON_FLOAT32, TN_SCALAR));
    TN_TRY(tn_check_input(c, TN_SUPPRESS_FLOOR, "the score threshold", TENON_FLOAT32, TN_SCALAR));
    TN_TRY(tn_check_range(c, "the room per class", c->node->attrs.suppress.room, 0, scores->dims[2]));
    int64_t capacity = tn_size_mul(tn_shape_product(scores, 0, 2), c->node->attrs.suppress.room);
    c->results[0] = (tn_type){.dtype = TENON_INT64, .shape = TN_SHAPE(capacity, 3)};
    c->results[1] = (tn_type){.dtype = TENON_INT64, .shape = TN_SCALAR};
    c->results[2] = (tn_type){.dtype = TENON_FLOAT32, .shape = TN_SHAPE(capacity)};
    return TENON_OK;
}

static float common_length(const float *a, const float *b, int axis)
{
    float end = fminf(fmaxf(a[axis], a[axis + 2]), fmaxf(b[axis], b[axis + 2]));
    return end - fmaxf(fminf(a[axis], a[axis + 2]), fminf(b[axis], b[axis + 2]));
}

static float overlap_of(const float *a, const float *b)
{
    float height = common_length(a, b, 0), width = common_length(a, b, 1);
    float areas = fabsf((a[2] - a[0]) * (a[3] - a[1])) + fabsf((b[2] - b[0]) * (b[3] - b[1]));
    float ratio = height * width / (areas - height * width);
    return height > 0 && width > 0 && ratio > 0 ? ratio : 0;
}

/* -1 if none is left. */
static int64_t best_box(const float *scores, int64_t count, const float *floor)
{
    int64_t best = -1;
    for (int64_t i = 0; i < count; i++)
        if (!isnan(scores[i]) && (!floor || scores[i] > *floor) && (best < 0 || scores[i] > scores[best]))
            best = i;
    return best;
}

/* A score becomes NaN when its box is out of the running. */
static void suppress_by(const tn_evaluation *e, const float *boxes, float *scores, int64_t count, int64_t chosen)
{
    float sigma = e->node->attrs.suppress.sigma, threshold = *(const float *)e->inputs[TN_SUPPRESS_OVERLAP];
    for (int64_t i = 0; i < count; i++) {
        float overlap = overlap_of(boxes + 4 * chosen, boxes + 4 * i);
        if (i == chosen || overlap > threshold)
            scores[i] = NAN;
        else if (sigma > 0)
            scores[i] *= (float)exp((double)(-0.5F / sigma * overlap * overlap));
    }
}

static tenon_status suppress_evaluate(const tn_evaluation *e)
{
    const tn_node *node = e->node;
    const int64_t *dims = tn_input_shape(node, TN_SUPPRESS_SCORES)->dims;
    int64_t most = *(const int64_t *)e->inputs[TN_SUPPRESS_MOST], *rows = e->results[0], found = 0;
    float *scores = TN_NEW(e->scratch, float, dims[2]);
    if (!scores)
        return tn_out_of_memory(e->error);
    for (int i = 0; i < node->output_count; i++)
        memset(e->results[i], 0, tn_type_bytes(&node->outputs[i]->type));
    for (int64_t line = 0; line < dims[0] * dims[1]; line++) {
        const float *boxes = (const float *)e->inputs[TN_SUPPRESS_BOXES] + line / dims[1] * dims[2] * 4;
        memcpy(scores, (const float *)e->inputs[TN_SUPPRESS_SCORES] + line * dims[2], (size_t)dims[2] * sizeof(float));
        for (int64_t n = 0; n < most && n < node->attrs.suppress.room; n++, found++) {
            TN_TRY(tn_check_cancelled(e->limits, e->error));
            int64_t best = best_box(scores, dims[2], e->inputs[TN_SUPPRESS_FLOOR]);
            if (best < 0)
                break;
            memcpy(rows + 3 * found, (int64_t[]){line / dims[1], line % dims[1], best}, 3 * sizeof *rows);
            if (node->output_count > 2)
                ((float *)e->results[2])[found] = scores[best];
            suppress_by(e, boxes, scores, dims[2], best);
        }
    }
    *(int64_t *)e->results[1] = found;
    return TENON_OK;
}

static void suppress_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " room=%s sigma=%.9g", tn_size_text(node->attrs.suppress.room).text,
                     node->attrs.suppress.sigma);
}

static uint64_t suppress_work(const tn_node *node, const tn_type *result)
{
    return (uint64_t)result->shape.dims[0] * (uint64_t)tn_input_shape(node, TN_SUPPRESS_SCORES)->dims[2];
}

static int suppress_result_count(const tn_node *node)
{
    return node->attrs.suppress.sigma > 0 ? 3 : 2;
}

const tn_op_definition tn_suppress_op = {
    .name = "non_max_suppression",
    .required_inputs = TN_SUPPRESS_FLOOR,
    .optional_inputs = 1,
    .infer = suppress_infer,
    .evaluate = suppress_evaluate,
    .describe = suppress_describe,
    .work = suppress_work,
    .result_count = suppress_result_count,
    .sizes = {TN_SIZES_IN(suppress.room)},
};
