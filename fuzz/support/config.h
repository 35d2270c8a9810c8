/* Gives an input to the readers of config files. Link with --wrap=access. */
#ifndef TN_FUZZ_CONFIG_H
#define TN_FUZZ_CONFIG_H

#include "compiler/config/fields.h"

/* Writes the file into the temporary folder. Of the paths that it names, only those in that folder exist. */
tn_config_file fuzz_config_file(const uint8_t *data, size_t size, tn_arena *arena);

#endif
