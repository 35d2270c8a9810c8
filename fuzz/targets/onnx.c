/* An .onnx file. Any file of weights that it names has the same bytes. */
#include "compiler/base/caller.h"
#include "fuzz/support/model.h"
#include "fuzz/support/mutation.h"

static tenon_source input;

/* The linker sends the importer's calls here. */
__typeof__(tn_find_source) find_input __asm__("__wrap_tn_find_source");
const tenon_source *find_input(const char *name, const tenon_limits *limits)
{
    (void)name;
    return limits ? &input : NULL; /* replay.c reads real files, without limits */
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input = (tenon_source){.bytes = data, .size = size};
    if (tn_looks_like_onnx(data, size))
        fuzz_model(&tn_onnx_framework, data, size);
    return 0;
}

/* ---- Changing one field of a protocol buffer, and the lengths around it ---- */

enum {
    VARINT = 0,
    BYTES = 2,
    FIXED32 = 5
};

typedef struct span {
    const uint8_t *start, *end;
} span;

typedef struct field {
    uint64_t key;
    span whole, value;
} field;

static void append(tn_buffer *out, const uint8_t *start, const uint8_t *end)
{
    tn_buffer_append(out, start, (size_t)(end - start));
}

static void append_varint(tn_buffer *out, uint64_t number)
{
    do
        tn_buffer_append(out, &(uint8_t){(number & 127) | (number > 127 ? 128 : 0)}, 1);
    while (number >>= 7);
}

static bool read_varint(span *rest, uint64_t *number)
{
    *number = 0;
    for (int shift = 0; shift < 64 && rest->start < rest->end; shift += 7) {
        *number |= (uint64_t)(*rest->start & 127) << shift;
        if (*rest->start++ < 128)
            return true;
    }
    return false;
}

/* Picks a field, with this key unless that is 0. False if there is none, or if the bytes are not a message. */
static bool pick_field(span rest, uint64_t key, unsigned *seed, field *picked)
{
    size_t total = 0;

    while (rest.start < rest.end) {
        field next = {.whole.start = rest.start};
        uint64_t length = 4, number;
        if (!read_varint(&rest, &next.key) || next.key < 8)
            return false;
        int type = (int)(next.key & 7);
        bool valid = type == BYTES ? read_varint(&rest, &length) : type == FIXED32;
        next.value.start = rest.start;
        if (type == VARINT ? !read_varint(&rest, &number) : !valid || length > (uint64_t)(rest.end - rest.start))
            return false;
        rest.start += type == VARINT ? 0 : length;
        next.whole.end = next.value.end = rest.start;
        size_t size = (size_t)(next.whole.end - next.whole.start), weight = size < 40 ? size : 40;
        if ((!key || next.key == key) && fuzz_pick(seed, total += weight) < weight)
            *picked = next;
    }
    return total > 0;
}

/* A name, or an array of numbers. */
static void change_bytes(span bytes, unsigned *seed, tn_buffer *out)
{
    size_t size = (size_t)(bytes.end - bytes.start), width = size % 8 == 0 && fuzz_pick(seed, 3) ? 8 : 4;

    append(out, bytes.start, bytes.end);
    if (size && size % 4 == 0 && fuzz_pick(seed, 8))
        fuzz_write_number(seed, (uint8_t *)out->data + width * fuzz_pick(seed, size / width), width);
    else if (tn_buffer_extend(out, 8))
        out->size = LLVMFuzzerMutate((uint8_t *)out->data, size, size + 8);
}

static void change_message(span message, span donor, unsigned *seed, tn_buffer *out);

static void change_value(const field *chosen, span donor, unsigned *seed, tn_buffer *out)
{
    tn_buffer inner = {0};

    append_varint(out, chosen->key);
    if ((chosen->key & 7) == VARINT) {
        append_varint(out, (uint64_t)(fuzz_pick(seed, 6) ? fuzz_integer(seed) : (int64_t)fuzz_pick(seed, 25)));
    } else if ((chosen->key & 7) == FIXED32) {
        tn_buffer_append(out, &(float){fuzz_real(seed)}, sizeof(float));
    } else {
        change_message(chosen->value, donor, seed, &inner);
        append_varint(out, inner.size);
        tn_buffer_append(out, inner.data, inner.size);
    }
    tn_buffer_free(&inner);
}

/* `donor` is a message of the same type, from which fields may be taken. */
static void change_message(span message, span donor, unsigned *seed, tn_buffer *out)
{
    field chosen = {0}, gift = {0};

    if (!pick_field(message, 0, seed, &chosen)) {
        change_bytes(message, seed, out);
        return;
    }
    bool is_leaf = (chosen.key & 7) != BYTES || !pick_field(chosen.value, 0, seed, &gift);
    size_t action = fuzz_pick(seed, is_leaf ? 8 : 40);
    if (!pick_field(donor, action == 0 ? 0 : chosen.key, seed, &gift))
        gift = chosen;
    append(out, message.start, action == 0 ? chosen.whole.end : chosen.whole.start);
    if (action <= 2)
        append(out, gift.whole.start, gift.whole.end);
    else if (action > 3) /* 3 drops the field */
        change_value(&chosen, gift.value, seed, out);
    append(out, chosen.whole.end, message.end);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *donor, size_t donor_size,
                                 uint8_t *result, size_t max_size, unsigned seed)
{
    tn_buffer out = {0};

    change_message((span){data, data + size}, (span){donor, donor + donor_size}, &seed, &out);
    return fuzz_deliver(&out, result, max_size);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (fuzz_pick(&seed, 32) == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    return LLVMFuzzerCustomCrossOver(data, size, data, size, data, max_size, seed);
}
