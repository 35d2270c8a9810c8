#include "compiler/import/tflite/flatbuffer.h"

#include <string.h>

enum {
    OFFSET_BYTES = 4,
    SLOT_BYTES = 2,
    HEADER_SLOTS = 2 /* a field directory starts with its own size and its table's */
};

static bool holds(tn_flat_file *file, uint64_t position, uint64_t size)
{
    if (position <= file->size && size <= file->size - position)
        return true;
    file->damaged = true;
    return false;
}

static uint64_t load(tn_flat_file *file, uint64_t position, size_t size)
{
    uint64_t number = 0;
    if (holds(file, position, size))
        for (size_t i = 0; i < size; i++)
            number |= (uint64_t)file->data[position + i] << (8 * i);
    return number;
}

/* Where the offset stored at `position` leads, or 0. */
static size_t follow(tn_flat_file *file, size_t position)
{
    uint64_t target = position + load(file, position, OFFSET_BYTES);
    return holds(file, target, OFFSET_BYTES) ? (size_t)target : 0;
}

/* Where a field is stored, or 0. */
static size_t locate(tn_flat_table table, int field)
{
    if (!table.position)
        return 0;
    uint64_t directory = (uint64_t)((int64_t)table.position - (int32_t)load(table.file, table.position, OFFSET_BYTES));
    uint64_t slot = (uint64_t)(HEADER_SLOTS + field) * SLOT_BYTES;
    if (slot + SLOT_BYTES > load(table.file, directory, SLOT_BYTES))
        return 0;
    size_t offset = (size_t)load(table.file, directory + slot, SLOT_BYTES);
    return offset ? table.position + offset : 0;
}

static uint64_t scalar(tn_flat_table table, int field, size_t size, uint64_t absent)
{
    size_t position = locate(table, field);
    return position ? load(table.file, position, size) : absent;
}

tn_flat_table tn_flat_root(tn_flat_file *file)
{
    return (tn_flat_table){file, follow(file, 0)};
}

int tn_flat_byte(tn_flat_table table, int field)
{
    return tn_flat_byte_or(table, field, 0);
}

int tn_flat_byte_or(tn_flat_table table, int field, int absent)
{
    return (int)scalar(table, field, 1, (uint64_t)absent);
}

int32_t tn_flat_int(tn_flat_table table, int field)
{
    return tn_flat_int_or(table, field, 0);
}

int32_t tn_flat_int_or(tn_flat_table table, int field, int32_t absent)
{
    return (int32_t)scalar(table, field, sizeof(int32_t), (uint64_t)absent);
}

uint64_t tn_flat_long(tn_flat_table table, int field)
{
    return scalar(table, field, sizeof(uint64_t), 0);
}

float tn_flat_float(tn_flat_table table, int field)
{
    int32_t bits = tn_flat_int(table, field);
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

tn_flat_table tn_flat_child(tn_flat_table table, int field)
{
    size_t position = locate(table, field);
    return (tn_flat_table){table.file, position ? follow(table.file, position) : 0};
}

tn_flat_vector tn_flat_array(tn_flat_table table, int field, size_t item_size)
{
    size_t start = tn_flat_child(table, field).position;
    uint64_t count = start ? load(table.file, start, OFFSET_BYTES) : 0;
    if (!start || !holds(table.file, start + OFFSET_BYTES, count * item_size))
        return (tn_flat_vector){table.file, 0, 0, item_size};
    return (tn_flat_vector){table.file, start + OFFSET_BYTES, (size_t)count, item_size};
}

tn_flat_vector tn_flat_tables(tn_flat_table table, int field)
{
    return tn_flat_array(table, field, OFFSET_BYTES);
}

const char *tn_flat_string(tn_flat_table table, int field)
{
    tn_flat_vector text = tn_flat_array(table, field, 1);
    if (!text.count)
        return "";
    if (!holds(table.file, text.position, text.count + 1) || tn_flat_bytes(text)[text.count] != 0) {
        table.file->damaged = true;
        return "";
    }
    const char *string = (const char *)tn_flat_bytes(text);
    if (strlen(string) != text.count && !table.file->damaged) { /* cut short, two names could become one */
        table.file->damaged = true;
        table.file->cut_string = string;
    }
    return string;
}

tn_flat_vector tn_flat_span(tn_flat_file *file, uint64_t offset, uint64_t size)
{
    if (!holds(file, offset, size))
        return (tn_flat_vector){file, 0, 0, 1};
    return (tn_flat_vector){file, (size_t)offset, (size_t)size, 1};
}

static bool has_item(tn_flat_vector vector, size_t index)
{
    if (index >= vector.count)
        vector.file->damaged = true;
    return index < vector.count;
}

tn_flat_table tn_flat_table_at(tn_flat_vector tables, size_t index)
{
    size_t position = has_item(tables, index) ? follow(tables.file, tables.position + index * OFFSET_BYTES) : 0;
    return (tn_flat_table){tables.file, position};
}

int64_t tn_flat_integer_at(tn_flat_vector integers, size_t index)
{
    if (!has_item(integers, index))
        return 0;
    uint64_t bits = load(integers.file, integers.position + index * integers.item_size, integers.item_size);
    return integers.item_size == sizeof(int32_t) ? (int32_t)bits : (int64_t)bits;
}

const uint8_t *tn_flat_bytes(tn_flat_vector vector)
{
    return vector.file->data + vector.position;
}
