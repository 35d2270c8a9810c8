/* Splits the embedded sources into items, and finds the names that each declares. */
#include "compiler/emit/c_library.h"

typedef struct reader {
    tn_c_library *library;
    const tn_c_file *file, *unit;
    const char *at;                /* just past the last item */
    tn_c_item *condition, *branch; /* the open #if, and its latest branch */
} reader;

static void load_file(tn_c_library *library, const tn_c_file *file, const tn_c_file *unit, tn_c_item *condition);

const tn_c_file *tn_c_find_file(tn_c_token path)
{
    for (const tn_c_file *file = tn_c_files; file->path; file++)
        if (tn_c_is(path, file->path))
            return file;
    return NULL;
}

tn_c_definition *tn_c_definitions(const tn_c_library *library, tn_c_token name)
{
    return tn_map_get_bytes(&library->definitions, name.text, name.size);
}

static void declare(tn_c_library *library, tn_c_item *item, tn_c_token name)
{
    tn_c_definition *definition = TN_NEW(&library->arena, tn_c_definition, 1);
    if (definition)
        *definition = (tn_c_definition){item, tn_c_definitions(library, name)};
    if (!definition || !TN_PUSH(&library->arena, &item->names, name) ||
        !tn_map_put_bytes(&library->definitions, &library->arena, name.text, name.size, definition))
        library->failed = true;
}

/* An item takes the comment just above it, and the rest of the line that holds `last`. NULL if memory runs out. */
static tn_c_item *add_item(reader *r, tn_c_kind kind, const char *code, const char *last)
{
    tn_c_library *library = r->library;
    const char *comment = r->at;
    for (const char *at = r->at; at < code; at = tn_c_line_end(at) + 1)
        if (*at == '\n')
            comment = at + 1;
    r->at = tn_c_line_end(last);
    tn_c_item *item = TN_NEW(&library->arena, tn_c_item, 1);
    if (!item || !TN_PUSH(&library->arena, &library->items, item)) {
        library->failed = true;
        return NULL;
    }
    *item = (tn_c_item){kind, r->file, r->unit, comment, code, r->at, library->items.count, .condition = r->condition};
    return item;
}

/* ---- Directives ---- */

static void include(const reader *r, tn_c_token operand)
{
    if (*operand.text != '"') /* the prelude and the files beside it stand in for the system's headers */
        return;
    const tn_c_file *file = tn_c_find_file((tn_c_token){operand.text + 1, operand.size - 2});
    if (file)
        load_file(r->library, file, r->unit, r->condition);
}

static bool is_guard(tn_c_token name)
{
    return name.size > 2 && strncmp(name.text + name.size - 2, "_H", 2) == 0;
}

static void follow_conditions(reader *r, tn_c_token word, tn_c_item *item)
{
    if (tn_c_starts_with(word, "if")) {
        r->condition = r->branch = item;
    } else if (r->condition && (tn_c_starts_with(word, "el") || tn_c_is(word, "endif"))) {
        r->branch->next_branch = item;
        r->branch = item;
        if (tn_c_is(word, "endif"))
            r->branch = r->condition = r->condition->condition;
        while (r->branch && r->branch->next_branch)
            r->branch = r->branch->next_branch;
    }
}

static void read_directive(reader *r, tn_c_token hash)
{
    tn_c_token word = tn_c_next(hash), operand = tn_c_next(word);
    if (tn_c_is(word, "include")) {
        include(r, operand);
        r->at = tn_c_line_end(hash.text);
    } else if (tn_c_is(word, "ifdef") && tn_c_is(operand, "__cplusplus")) {
        r->at = tn_c_line_end(strstr(hash.text, "#endif"));
    } else if (tn_c_is(word, "ifndef") && is_guard(operand)) {
        r->at = tn_c_line_end(hash.text); /* its #endif will close nothing, and never be kept */
    } else {
        tn_c_item *item = add_item(r, tn_c_is(word, "define") ? TN_C_MACRO : TN_C_DIRECTIVE, hash.text, hash.text);
        if (item && item->kind == TN_C_MACRO)
            declare(r->library, item, operand);
        else if (item)
            follow_conditions(r, word, item);
    }
}

/* ---- Declarations ---- */

static void read_instances(reader *r, tn_c_token list)
{
    static const char prefix[] = "DEFINE_";
    tn_c_token open = tn_c_next(list), macro = tn_c_next(open);
    tn_c_item *item = add_item(r, TN_C_INSTANCES, list.text, tn_c_closing(open).text);
    if (!item || !tn_c_starts_with(macro, prefix))
        return;
    const char *name = tn_arena_format(&r->library->arena, "LIST_%.*s", (int)(macro.size - strlen(prefix)),
                                       macro.text + strlen(prefix));
    r->library->failed |= !name;
    if (name)
        declare(r->library, item, tn_c_token_at(name));
}

/* The semicolon, or the brace that ends a function. */
static tn_c_token last_token(tn_c_token first)
{
    tn_c_token token = first;
    for (tn_c_token before = first; token.size && !tn_c_is(token, ";"); before = token, token = tn_c_next(token)) {
        bool body = tn_c_is(token, "{") && tn_c_is(before, ")");
        if (tn_c_is_one_of(token, "([{"))
            token = tn_c_closing(token);
        if (body)
            break;
    }
    return token;
}

static void declare_enumerators(tn_c_library *library, tn_c_item *item, tn_c_token open)
{
    const char *end = tn_c_closing(open).text;
    for (tn_c_token token = open; token.text < end; token = tn_c_next(token))
        if (tn_c_is_one_of(token, "{,") && tn_c_is_identifier(tn_c_next(token)))
            declare(library, item, tn_c_next(token));
}

/* Outside all brackets, a name is what comes just before one of them, or before the end of a declarator. */
static void declare_names(tn_c_library *library, tn_c_item *item)
{
    bool enumeration = false, initializer = false;
    for (tn_c_token token = tn_c_token_at(item->code); token.text < item->end; token = tn_c_next(token)) {
        tn_c_token next = tn_c_next(token);
        enumeration |= tn_c_is(token, "enum");
        initializer = tn_c_is(token, "=") || (initializer && !tn_c_is(token, ","));
        if (enumeration && tn_c_is(token, "{"))
            declare_enumerators(library, item, token);
        if (tn_c_is(token, "(") && tn_c_is(next, "*")) /* a pointer to a function */
            declare(library, item, tn_c_next(next));
        if (tn_c_is_one_of(token, "([{"))
            token = tn_c_closing(token);
        else if (!initializer && tn_c_is_identifier(token) && tn_c_is_one_of(next, "([{=,;") &&
                 !tn_c_starts_with(token, "__") && !tn_c_is(token, "enum") && !tn_c_is(token, "struct") &&
                 !tn_c_is(token, "union") && !tn_c_is(token, "void"))
            declare(library, item, token);
    }
}

static void read_declaration(reader *r, tn_c_token first)
{
    if (tn_c_is(first, "extern")) { /* in an excerpt, variables are defined before they are used */
        r->at = tn_c_line_end(last_token(first).text);
        return;
    }
    bool type = tn_c_is(first, "typedef") || tn_c_is(first, "enum") || tn_c_is(first, "struct");
    tn_c_item *item = add_item(r, type ? TN_C_TYPE : TN_C_DECLARATION, first.text, last_token(first).text);
    if (item)
        declare_names(r->library, item);
}

/* ---- Files ---- */

static void load_file(tn_c_library *library, const tn_c_file *file, const tn_c_file *unit, tn_c_item *condition)
{
    if (tn_map_get(&library->loaded, file->path))
        return;
    library->failed |= !tn_map_put(&library->loaded, &library->arena, file->path, library);
    reader r = {library, file, unit, file->text, NULL, NULL};
    size_t first_item = library->items.count;
    for (tn_c_token first = tn_c_token_at(r.at); first.size && !library->failed; first = tn_c_token_at(r.at)) {
        if (tn_c_is(first, "#"))
            read_directive(&r, first);
        else if (*first.text >= 'A' && *first.text <= 'Z' && tn_c_is(tn_c_next(first), "("))
            read_instances(&r, first);
        else
            read_declaration(&r, first);
    }
    for (size_t i = first_item; i < library->items.count; i++)
        if (!library->items.items[i]->condition)
            library->items.items[i]->condition = condition;
}

void tn_c_load(tn_c_library *library, const char *prefix)
{
    for (const tn_c_file *file = tn_c_files; file->path; file++) {
        tn_c_token path = {file->path, strlen(file->path)};
        if (tn_c_is(path, prefix) || (tn_c_starts_with(path, prefix) && path.text[path.size - 1] == 'c'))
            load_file(library, file, file, NULL);
    }
}
