#include "compiler/import/onnx/unpack.h"

#include "compiler/graph/storage.h"
#include "compiler/import/source.h"

#include <stdlib.h>

/* What protobuf-c takes for any field: a note of where it lies, a slot in a list and the heap's least block. */
#define BYTES_PER_FIELD 48
/* In the file, with its operator, an input and an output. */
#define LEAST_NODE_BYTES 16

/* Takes the place of a NUL, at which protobuf-c's strings end: two names would become one, or a name none. */
#define SUBSTITUTE 0x1a

typedef struct span {
    const uint8_t *next, *end;
} span;

typedef struct census {
    uint64_t nodes, bytes; /* once unpacked */
    int64_t depth, deepest_allowed;
    bool too_deep, has_nul, has_external_data;
    bool mends_strings; /* the bytes are a copy, and may be changed */
} census;

static bool read_varint(span *s, uint64_t *number)
{
    *number = 0;
    for (int shift = 0; shift < 64 && s->next < s->end; shift += 7) {
        *number |= (uint64_t)(*s->next & 0x7f) << shift;
        if (*s->next++ < 0x80)
            return true;
    }
    return false;
}

/* `contents` is empty unless the field has a length. False at the end or at damage, which unpacking then reports. */
static bool read_field(span *s, uint64_t *number, span *contents)
{
    uint64_t tag, size = 0, ignored;
    if (!read_varint(s, &tag))
        return false;
    *number = tag >> 3;
    ProtobufCWireType type = (ProtobufCWireType)(tag & 7);
    if (type == PROTOBUF_C_WIRE_TYPE_32BIT || type == PROTOBUF_C_WIRE_TYPE_64BIT)
        size = type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8;
    else if (!read_varint(s, type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ? &size : &ignored))
        return false;
    if (size > (uint64_t)(s->end - s->next))
        return false;
    *contents = (span){s->next, s->next + (type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ? size : 0)};
    s->next += size;
    return true;
}

static bool holds_graph(const ProtobufCMessageDescriptor *kind, const ProtobufCFieldDescriptor *field)
{
    return kind == &tn__onnx__attribute__descriptor && field->offset == offsetof(Tn__Onnx__Attribute, graph);
}

static void check_string(census *c, span string)
{
    for (const uint8_t *at = string.next; at < string.end; at++) {
        c->has_nul |= *at == 0;
        if (*at == 0 && c->mends_strings)
            *(uint8_t *)at = SUBSTITUTE;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): only graphs can hold themselves, and their depth is limited */
static void count_message(census *c, const ProtobufCMessageDescriptor *kind, span message)
{
    c->bytes += kind->sizeof_message;
    c->nodes += kind == &tn__onnx__node__descriptor;
    uint64_t number;
    for (span contents; !c->too_deep && read_field(&message, &number, &contents);) {
        const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(kind, (unsigned)number);
        bool is_message = field && field->type == PROTOBUF_C_TYPE_MESSAGE;
        c->bytes += BYTES_PER_FIELD + (is_message ? 0 : (uint64_t)(contents.end - contents.next));
        if (is_message) {
            c->has_external_data |= kind == &tn__onnx__tensor__descriptor; /* it has no other messages */
            count_message(c, field->descriptor, contents);
        } else if (field && field->type == PROTOBUF_C_TYPE_STRING) {
            check_string(c, contents);
        } else if (field && holds_graph(kind, field)) {
            c->too_deep = ++c->depth > c->deepest_allowed;
            count_message(c, &tn__onnx__graph__descriptor, contents);
            c->depth--;
        }
    }
}

static census take_census(tn_builder *b, const uint8_t *data, size_t size, bool mends_strings)
{
    census c = {.deepest_allowed = tn_build_limit(b, TN_LIMIT_NESTING), .mends_strings = mends_strings};
    count_message(&c, &tn__onnx__model__descriptor, (span){data, data + size});
    return c;
}

static bool is_within_limits(tn_builder *b, census c, size_t file_size)
{
    if (c.too_deep)
        return tn_reject_over(b, TN_LIMIT_NESTING, "graphs are nested too deeply");
    if (tn_exceeds(&b->graph->limits, TN_LIMIT_NODES, c.nodes))
        return tn_reject_over(b, TN_LIMIT_NODES, "the model has %llu nodes", (unsigned long long)c.nodes);
    uint64_t plausible = file_size / LEAST_NODE_BYTES;
    b->growth->listed_nodes = c.nodes < plausible ? c.nodes : plausible;
    return tn_may_grow(b, c.bytes);
}

static void *allocate(void *ran_out, size_t size)
{
    void *memory = malloc(size);
    *(bool *)ran_out |= !memory;
    return memory;
}

static void release(void *ran_out, void *memory)
{
    (void)ran_out;
    free(memory);
}

static void *unpack(tn_builder *b, const ProtobufCMessageDescriptor *kind, const uint8_t *data, size_t size)
{
    bool ran_out = false;
    void *message = protobuf_c_message_unpack(kind, &(ProtobufCAllocator){allocate, release, &ran_out}, size, data);
    if (!message && ran_out)
        tn_reject_as(b, TENON_NO_MEMORY, "out of memory");
    return message;
}

static void *unpack_without_nuls(tn_builder *b, const uint8_t *data, size_t size)
{
    uint8_t *copy = malloc(size);
    if (!copy)
        return tn_reject_as(b, TENON_NO_MEMORY, "out of memory");
    take_census(b, memcpy(copy, data, size), size, true);
    void *model = unpack(b, &tn__onnx__model__descriptor, copy, size);
    free(copy);
    return model;
}

Tn__Onnx__Model *tn_onnx_unpack_model(tn_builder *b, tn_model_file *file)
{
    const uint8_t *data = file->bytes.data;
    size_t size = file->bytes.size;
    census c = take_census(b, data, size, false);
    if (!is_within_limits(b, c, size))
        return NULL;
    tenon_error cause;
    if (c.has_external_data && tn_unpack_neighbors(file, &cause) != TENON_OK) {
        tn_reject_with(b, &cause);
        return NULL;
    }
    tn_close_file(&file->archive); /* or the weights would be in memory three times */
    Tn__Onnx__Model *model =
        c.has_nul ? unpack_without_nuls(b, data, size) : unpack(b, &tn__onnx__model__descriptor, data, size);
    if (!model)
        tn_reject(b, "the ONNX file is truncated or damaged");
    return model;
}

Tn__Onnx__Graph *tn_onnx_unpack_graph(tn_builder *b, const Tn__Onnx__Attribute *attribute)
{
    Tn__Onnx__Graph *graph = unpack(b, &tn__onnx__graph__descriptor, attribute->graph.data, attribute->graph.len);
    if (!graph)
        tn_reject(b, "the graph in '%s' is damaged", attribute->name);
    return graph;
}

void tn_onnx_free_message(ProtobufCMessage *message)
{
    protobuf_c_message_free_unpacked(message, &(ProtobufCAllocator){allocate, release, NULL});
}
