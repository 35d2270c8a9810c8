/* Finds the items that some code reaches, and writes them out. */
#include "compiler/emit/c_library.h"

static bool is_among(tn_c_token name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (names[i] && tn_c_is(name, names[i]))
            return true;
    return false;
}

void tn_c_narrow_list(tn_c_library *library, const char *list, const char *const *names, size_t count)
{
    const tn_c_definition *definition = tn_c_definitions(library, tn_c_token_at(list));
    if (!definition)
        return;
    tn_c_item *item = definition->item;
    tn_buffer text = {0};
    tn_buffer_format(&text, "#define %s(X)", list);
    tn_c_token close = tn_c_closing(tn_c_next(item->names.items[0]));
    for (tn_c_token x = tn_c_next(close); x.text < item->end; x = tn_c_next(close)) {
        close = tn_c_closing(tn_c_next(x));
        if (is_among(tn_c_next(tn_c_next(x)), names, count))
            tn_buffer_format(&text, " \\\n    %.*s", (int)(close.text + 1 - x.text), x.text);
    }
    const char *copy = text.failed ? NULL : tn_arena_string(&library->arena, text.data);
    library->failed |= !copy;
    if (copy) {
        item->comment = item->code = copy;
        item->end = copy + text.size;
    }
    tn_buffer_free(&text);
}

/* ---- Reaching ---- */

static bool in_header(const tn_c_item *item)
{
    return item->file->path[strlen(item->file->path) - 1] == 'h';
}

static bool is_shared(tn_c_token name)
{
    return tn_c_starts_with(name, "tn_") || tn_c_starts_with(name, "tenon_");
}

/* Whether `name`, where `user` has it, may mean what `item` declares, and not a field or a local variable. */
static bool may_mean(const tn_c_item *user, tn_c_token name, const tn_c_item *item)
{
    if (strcmp(item->file->path, "runtime/standalone/math.h") == 0 && *name.text >= 'a')
        return tn_c_is(tn_c_next(name), "(");
    if (!user || is_shared(name))
        return true;
    if (user->kind == TN_C_TYPE && item->kind == TN_C_DECLARATION)
        return false;
    if (user->file == item->file)
        return true;
    return (in_header(item) || (in_header(user) && user->unit == item->unit)) &&
           (user->kind == TN_C_MACRO || item->index < user->index);
}

static void keep(tn_c_library *library, tn_c_item *item);

/* `user` is NULL for code that is not in the library. */
static void keep_reached(tn_c_library *library, const tn_c_item *user, const char *code, const char *end)
{
    bool field = false;
    for (tn_c_token token = tn_c_token_at(code); token.text < end; token = tn_c_next(token)) {
        for (tn_c_definition *d = field ? NULL : tn_c_definitions(library, token); d; d = d->next)
            if (may_mean(user, token, d->item))
                keep(library, d->item);
        field = tn_c_is(token, ".") || tn_c_is(token, "->");
    }
}

static void keep(tn_c_library *library, tn_c_item *item)
{
    if (!item || item->kept)
        return;
    item->kept = true;
    keep(library, item->condition);
    keep(library, item->next_branch);
    /* A macro does not use its own name, which another file may define too. */
    const tn_c_token name = tn_c_next(tn_c_next(tn_c_token_at(item->code)));
    keep_reached(library, item, item->kind == TN_C_MACRO ? name.text + name.size : item->code, item->end);
}

void tn_c_keep_for(tn_c_library *library, const char *code)
{
    keep_reached(library, NULL, code, code + strlen(code));
}

static bool kept_outside(const tn_c_library *library, tn_c_token name, const tn_c_file *file)
{
    for (const tn_c_definition *d = tn_c_definitions(library, name); d; d = d->next)
        if (d->item->kept && d->item->file != file)
            return true;
    return false;
}

bool tn_c_is_kept(const tn_c_library *library, tn_c_token name)
{
    return kept_outside(library, name, NULL);
}

/* ---- Writing ---- */

/* A .c file's own name that another file has too lasts only to the end of its unit, and is renamed unless it is a
 * macro. `opening` is false at that end. */
static void set_names_apart(const tn_c_library *library, const tn_c_item *item, bool opening, tn_buffer *out)
{
    for (size_t i = 0; item->kept && !in_header(item) && i < item->names.count; i++) {
        tn_c_token name = item->names.items[i];
        int size = (int)name.size;
        if (is_shared(name) || item->kind == TN_C_INSTANCES || !kept_outside(library, name, item->file))
            continue;
        if (!opening)
            tn_buffer_format(out, "#undef %.*s\n", size, name.text);
        else if (item->kind != TN_C_MACRO)
            tn_buffer_format(out, "#define %.*s %.*s_%td\n", size, name.text, size, name.text, item->file - tn_c_files);
    }
}

/* Whether the declaration says `static`, itself or through a macro. */
static bool is_static(const tn_c_library *library, tn_c_token first)
{
    const tn_c_definition *d = tn_c_definitions(library, first);
    if (d && d->item->kind == TN_C_MACRO)
        return tn_c_is(tn_c_next(d->item->names.items[0]), "static");
    return tn_c_is(first, "static") || tn_c_is(first, "__attribute__");
}

static void write_item(const tn_c_library *library, const tn_c_item *item, tn_buffer *out)
{
    tn_c_token first = tn_c_token_at(item->code);
    if (tn_c_is(first, "TENON_API"))
        first = tn_c_next(first);
    bool spaced = memchr(item->comment, '\n', (size_t)(item->end - item->comment));
    if (spaced && out->size > 1 && out->data[out->size - 2] != '\n')
        tn_buffer_format(out, "\n");
    set_names_apart(library, item, true, out);
    tn_buffer_append(out, item->comment, (size_t)(item->code - item->comment));
    if (item->kind == TN_C_DECLARATION && !is_static(library, first))
        tn_buffer_format(out, "static ");
    tn_buffer_append(out, first.text, (size_t)(item->end - first.text));
    tn_buffer_format(out, spaced ? "\n\n" : "\n");
}

void tn_c_write_excerpt(const tn_c_library *library, tn_buffer *out)
{
    tn_c_item *const *items = library->items.items;
    const char *path = "";
    for (size_t i = 0, unit_start = 0; i < library->items.count; i++) {
        for (; items[unit_start]->unit != items[i]->unit; unit_start++)
            set_names_apart(library, items[unit_start], false, out);
        if (!items[i]->kept)
            continue;
        if (items[i]->file->path != path)
            tn_buffer_format(out, "\n/* ---- From %s ---- */\n\n", items[i]->file->path);
        path = items[i]->file->path;
        write_item(library, items[i], out);
    }
}
