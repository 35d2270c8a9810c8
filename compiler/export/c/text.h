/* What the writers of the header and of the source share. */
#ifndef TN_EXPORT_C_TEXT_H
#define TN_EXPORT_C_TEXT_H

#include "compiler/export/c/c.h"

typedef struct tn_c_writer {
    const tn_program *program;
    const char *name;
    tn_buffer *out;
    const tenon_limits *limits; /* through which the writing is cancelled */
} tn_c_writer;

/* The steps and kernels of the runtime as one text, which the build joins. */
extern const char tn_c_runtime[];

#define TN_C_WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* As printf, but $ in the format stands for the model's name, and @ for that in capitals. */
TN_PRINTF(2, 3) void tn_c_print(const tn_c_writer *w, const char *format, ...);

/* One of the program's names, in quotes, made harmless for a comment. */
void tn_c_print_quoted(const tn_c_writer *w, uint32_t name);

/* Any text, as a string literal. */
void tn_c_print_literal(const tn_c_writer *w, const char *text);

/* The declaration of $_predict, without its semicolon. */
void tn_c_print_predict(const tn_c_writer *w);

const char *tn_c_type(uint32_t dtype);
bool tn_c_draws(const tn_program *program); /* random numbers */
uint64_t tn_c_port_elements(const tn_port_record *port);
char tn_c_capital(char c);

void tn_c_write_header(const tn_c_writer *w, uint64_t weight_bytes);

bool tn_c_has_open_inputs(const tn_program *program);

/* Tells the runtime's text which kinds of step it must be able to check. */
void tn_c_write_checked_kinds(const tn_c_writer *w);

/* For a program with open sizes. The first defines tn_model_open, and the second the functions for inputs' shapes. */
void tn_c_write_open_model(const tn_c_writer *w);
void tn_c_write_input_shapes(const tn_c_writer *w);

/* The least size of an axis of a port, which also gives an open size's name, unless `name` is NULL. */
uint32_t tn_c_least_size(const tn_program *program, bool is_output, size_t port, uint32_t axis, const char **name);

/* The initialiser of the tn_kernel with this number. */
const char *tn_c_kernel_source(size_t number);

/* Defines tn_model_steps. */
void tn_c_write_steps(const tn_c_writer *w);

#endif
