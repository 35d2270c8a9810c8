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

tn_csv_reader tn_start_csv(char *text);

/* Absent fields are empty. Returns whether any is not. */
bool tn_read_csv_row(tn_csv_reader *r, char *fields[TN_CSV_COLUMNS]);

#endif
