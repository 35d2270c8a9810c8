/* The runtime's sources, which the build embeds, as a library of top-level items. An excerpt of it is the items that
 * some code reaches, in their order, as one translation unit in which everything is static.
 *
 * Besides being C99, those sources keep to these rules:
 *   - They have block comments only, and include guards that end in _H.
 *   - A macro that is called at the top level is `LIST(DEFINE_THING)`, and is needed where LIST_THING is.
 *   - What one .c file offers another starts with tn_ or tenon_. */
#ifndef TN_EMIT_C_LIBRARY_H
#define TN_EMIT_C_LIBRARY_H

#include "compiler/base/buffer.h"
#include "compiler/base/map.h"
#include "compiler/emit/c_tokens.h"

typedef struct tn_c_file {
    const char *path, *text;
} tn_c_file;

/* Sorted by path, and ending in a row of NULLs. */
extern const tn_c_file tn_c_files[];

/* NULL if there is none. */
const tn_c_file *tn_c_find_file(tn_c_token path);

typedef enum tn_c_kind {
    TN_C_DECLARATION, /* of functions or variables */
    TN_C_TYPE,
    TN_C_INSTANCES, /* LIST(DEFINE_THING) */
    TN_C_MACRO,
    TN_C_DIRECTIVE
} tn_c_kind;

typedef struct tn_c_item {
    tn_c_kind kind;
    const tn_c_file *file, *unit;     /* the unit is the file that was loaded, and so included this one */
    const char *comment, *code, *end; /* the comment, which may be empty, runs up to the code */
    size_t index;
    TN_LIST(tn_c_token) names;     /* that it declares */
    struct tn_c_item *condition;   /* the #if around it, or NULL */
    struct tn_c_item *next_branch; /* of an #if, #elif or #else */
    bool kept;
} tn_c_item;

typedef struct tn_c_definition {
    tn_c_item *item;
    struct tn_c_definition *next;
} tn_c_definition;

/* Zeroed, it is empty. Check `failed` once, at the end. */
typedef struct tn_c_library {
    tn_arena arena;
    TN_LIST(tn_c_item *) items;
    tn_map loaded;      /* files, by path */
    tn_map definitions; /* by name */
    bool failed;        /* memory ran out */
} tn_c_library;

/* ---- c_library.c ---- */

/* Adds the .c files whose paths start with `prefix`, or the one header of that path, and what they include. */
void tn_c_load(tn_c_library *library, const char *prefix);

tn_c_definition *tn_c_definitions(const tn_c_library *library, tn_c_token name);

/* ---- c_excerpt.c ---- */

/* Cuts a macro of the form `#define LIST(X) X(A, ...) X(B, ...)` down to the entries that are among `names`, some of
 * which may be NULL. */
void tn_c_narrow_list(tn_c_library *library, const char *list, const char *const *names, size_t count);

/* Keeps all that `code` reaches. */
void tn_c_keep_for(tn_c_library *library, const char *code);

bool tn_c_is_kept(const tn_c_library *library, tn_c_token name);
void tn_c_write_excerpt(const tn_c_library *library, tn_buffer *out);

#endif
