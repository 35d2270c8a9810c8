/* Reads FlatBuffers without trusting them. A read that would leave the file marks it as damaged and gives what an
 * absent field gives, so the caller checks once, after a group of reads. Fields are numbered as in their table. */
#ifndef TN_IMPORT_TFLITE_FLATBUFFER_H
#define TN_IMPORT_TFLITE_FLATBUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tn_flat_file {
    const uint8_t *data;
    size_t size;
    bool damaged;
    const char *cut_string; /* the start of a string that holds a NUL, if that was the first damage */
} tn_flat_file;

/* At position 0 a table is absent, and so are all its fields. */
typedef struct tn_flat_table {
    tn_flat_file *file;
    size_t position;
} tn_flat_table;

/* All its items lie inside the file. An absent vector is empty. */
typedef struct tn_flat_vector {
    tn_flat_file *file;
    size_t position, count, item_size;
} tn_flat_vector;

tn_flat_table tn_flat_root(tn_flat_file *file);

/* Scalars are 0 when absent, unless a default is given. */
int tn_flat_byte(tn_flat_table table, int field);
int tn_flat_byte_or(tn_flat_table table, int field, int absent);
int32_t tn_flat_int(tn_flat_table table, int field);
int32_t tn_flat_int_or(tn_flat_table table, int field, int32_t absent);
uint64_t tn_flat_long(tn_flat_table table, int field);
float tn_flat_float(tn_flat_table table, int field);

tn_flat_table tn_flat_child(tn_flat_table table, int field);
tn_flat_vector tn_flat_array(tn_flat_table table, int field, size_t item_size);
tn_flat_vector tn_flat_tables(tn_flat_table table, int field);
const char *tn_flat_string(tn_flat_table table, int field); /* "" when absent */

/* Bytes that lie outside the structure, counted from the start of the file. */
tn_flat_vector tn_flat_span(tn_flat_file *file, uint64_t offset, uint64_t size);

/* An index past the end is damage. Integers of 1 and 2 bytes are read as unsigned, wider ones as signed. */
tn_flat_table tn_flat_table_at(tn_flat_vector tables, size_t index);
int64_t tn_flat_integer_at(tn_flat_vector integers, size_t index);
const uint8_t *tn_flat_bytes(tn_flat_vector vector);

#endif
