/* Cuts the list of stages into parts that can each be compiled and run by itself. */
#include "compiler/transform/quantize/quantizer.h"

static int depth_change(const tn_node *node)
{
    return (node->op == TN_OP_LOOP_BEGIN || node->op == TN_OP_IF_BEGIN) -
           (node->op == TN_OP_LOOP_END || node->op == TN_OP_IF_END);
}

/* A region's part goes on to the last node that takes one of its results, and no value inside it is read later. */
static tn_stage *end_of_part(tn_quantizer *q, tn_stage *stage, bool *sets_sizes)
{
    uint32_t awaited = 0;
    int depth = 0;
    do {
        const tn_node *node = stage->node;
        depth += depth_change(node);
        stage->in_region = depth > 0;
        if (!depth && depth_change(node))
            awaited += node->outputs[0]->uses;
        if (!depth && node->op == TN_OP_CARRIED) {
            awaited--;
            *sets_sizes |= node->attrs.carried.size_axis || node->attrs.carried.shape.rank;
        }
    } while (++stage < q->stages.items + q->stages.count && (depth || awaited));
    return stage;
}

static bool list_ports(tn_quantizer *q, tn_part *part, size_t *listed_in)
{
    bool ok = true;
    for (const tn_stage *stage = part->first; stage < part->end; stage++) {
        const tn_node *node = stage->node;
        for (int i = 0; i < node->input_count; i++) {
            const tn_value *input = node->inputs[i];
            const tn_stage *source = tn_is_variable(input) ? tn_tensor_of(q, input)->source : part->first;
            if ((source && source >= part->first) || listed_in[input->id] == q->parts.count + 1)
                continue;
            listed_in[input->id] = q->parts.count + 1;
            ok &= TN_PUSH(&q->arena, &part->inputs, input);
        }
        for (int i = 0; !stage->in_region && !depth_change(node) && i < node->output_count; i++)
            ok &= TN_PUSH(&q->arena, &part->results, stage->results[i]);
    }
    return ok;
}

/* The quantised model could give such a part's results other sizes, so that they could not be compared. */
static void keep_in_float(tn_stage *first, const tn_stage *end)
{
    for (tn_stage *stage = first; stage < end; stage++)
        stage->role = TN_ROLE_FLOAT;
}

tenon_status tn_list_parts(tn_quantizer *q)
{
    size_t *listed_in = TN_NEW(&q->arena, size_t, q->tensor_count);
    bool ok = listed_in;
    for (tn_stage *stage = q->stages.items, *end; ok && stage < q->stages.items + q->stages.count; stage = end) {
        tn_part part = {.first = stage};
        part.end = end = end_of_part(q, stage, &part.sets_sizes);
        if (part.sets_sizes && tn_needs_ranges(q->settings->activations))
            keep_in_float(stage, end);
        ok = list_ports(q, &part, listed_in) && TN_PUSH(&q->arena, &q->parts, part);
    }
    return ok ? TENON_OK : tn_out_of_memory(q->error);
}
