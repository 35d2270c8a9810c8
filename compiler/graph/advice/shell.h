/* Names from a model, as the user must type them in an option. */
#ifndef TN_GRAPH_ADVICE_SHELL_H
#define TN_GRAPH_ADVICE_SHELL_H

#include "compiler/base/buffer.h"

/* Whether the name can be printed in full and typed back, in an option that gives a meaning to the `reserved`
 * characters. */
bool tn_can_type(const char *name, const char *reserved);

/* Appends one word of a command, in quotes if a shell would otherwise change it. */
void tn_append_shell_word(tn_buffer *text, const tn_buffer *word);

#endif
