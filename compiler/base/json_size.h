#ifndef TN_BASE_JSON_SIZE_H
#define TN_BASE_JSON_SIZE_H

#include <stdint.h>

/* Roughly the memory that json-c takes to parse this text, which can be hundreds of times its length. */
uint64_t tn_parsed_json_bytes(const char *text);

#endif
