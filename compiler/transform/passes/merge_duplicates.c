#include "compiler/graph/regions.h"
#include "compiler/graph/rewrite.h"
#include "compiler/transform/passes/rules.h"

typedef struct seen_nodes {
    tn_arena arena;
    tn_map by_key;
    tn_buffer key;
    tn_reach *reaches;
} seen_nodes;

/* A small constant is known by its contents, and any other value by its id. */
static void append_input(tn_buffer *key, const tn_value *input)
{
    if (!input) {
        tn_buffer_format(key, "|");
    } else if (input->data && !input->type.quant && tn_element_count(&input->type) <= TN_SMALL_CONSTANT) {
        tn_buffer_format(key, "|%s", tn_type_text(&input->type).text);
        tn_buffer_append(key, input->data, tn_type_bytes(&input->type));
    } else {
        tn_buffer_format(key, "|%u", (unsigned)input->id);
    }
}

static bool merge(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    seen_nodes *seen = context;
    tn_buffer *key = &seen->key;
    key->size = 0;
    tn_node_key(node, key);
    for (int i = 0; i < node->input_count; i++)
        append_input(key, node->inputs[i]);

    const tn_node *twin = key->failed ? NULL : tn_map_get_bytes(&seen->by_key, key->data, key->size);
    if (twin && seen->reaches[node->outputs[0]->id].first < seen->reaches[twin->outputs[0]->id].last) {
        for (int i = 0; i < node->output_count; i++) {
            if (!tn_same_type(&twin->outputs[i]->type, &node->outputs[i]->type))
                return false; /* quantised differently */
            results[i] = twin->outputs[i];
        }
        return true;
    }
    const void *copy = key->failed ? NULL : tn_arena_copy(&seen->arena, key->data, key->size);
    if (!copy || !tn_map_put_bytes(&seen->by_key, &seen->arena, copy, key->size, (void *)node))
        tn_reject_for_memory(b);
    return false;
}

tenon_status tn_merge_duplicates(tn_graph *graph, tenon_error *error)
{
    seen_nodes seen = {0};
    tn_ensure_swept(graph);
    tenon_status status = tn_find_reaches(graph, &seen.arena, &seen.reaches, error);
    if (status == TENON_OK)
        status = tn_rewrite(graph, merge, &seen, error);
    tn_buffer_free(&seen.key);
    tn_arena_free(&seen.arena);
    return status;
}
