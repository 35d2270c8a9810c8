#include "compiler/base/ultralytics.h"

#include <stdio.h>
#include <string.h>

static const char *find_in_dictionary(const char *text, const char *field, char quote)
{
    char key[64];
    int length = snprintf(key, sizeof key, "%c%s%c: ", quote, field, quote);
    const char *found = strstr(text, key);
    return found ? found + length + (found[length] == quote) : NULL;
}

const char *tn_ultralytics_field(const tenon_metadata_entry *entries, size_t count, const char *field)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(entries[i].key, field) == 0)
            return entries[i].value;
    const char *found = NULL;
    for (size_t i = 0; !found && i < count; i++)
        for (const char *quote = "'\""; !found && *quote && entries[i].value[0] == '{'; quote++)
            found = find_in_dictionary(entries[i].value, field, *quote);
    return found;
}
