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

/* The declaration of $_predict, without its semicolon. */
void tn_c_print_predict(const tn_c_writer *w);

const char *tn_c_type(uint32_t dtype);
bool tn_c_draws(const tn_program *program); /* random numbers */
uint64_t tn_c_port_elements(const tn_port_record *port);
char tn_c_capital(char c);

void tn_c_write_header(const tn_c_writer *w, uint64_t weight_bytes);

/* Defines tn_model_steps. */
void tn_c_write_steps(const tn_c_writer *w);

#endif
