/* Reads comma, semicolon or tab separated values, in place. */
#ifndef TN_SIMULATE_CSV_H
#define TN_SIMULATE_CSV_H

#include <stdbool.h>
#include <stddef.h>

enum {
    TN_CSV_COLUMNS = 64 /* later ones are passed over */
};

typedef struct tn_csv_reader {
    char *next, separator; /* the text has ended when *next is 0 */
    size_t line;
} tn_csv_reader;

typedef struct tn_csv_row {
    char *fields[TN_CSV_COLUMNS]; /* absent ones are empty */
    size_t width;                 /* up to the last field that is not empty */
    size_t line;
} tn_csv_row;

tn_csv_reader tn_start_csv(char *text);

/* Reads the next row that is not empty. At the end, gives false and a width of 0. */
bool tn_read_csv_row(tn_csv_reader *r, tn_csv_row *row);

#endif
