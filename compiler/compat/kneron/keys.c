#include "compiler/compat/kneron/keys.h"

#include <json.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"

typedef struct key_settings {
    bool on;
    int mode; /* an index into `modes`, or -1 */
} key_settings;

static const char *const modes[] = {"1", "2", NULL};

static tenon_status add_key_file(const tn_found *found, void *target, tenon_error *error)
{
    tn_config_path path;
    TN_TRY(tn_read_path_field(found, &path, error));
    if (!path.exists) /* the path is not quoted, in case it is a key in the wrong field */
        return tn_fail(error, TENON_IO_ERROR,
                       "%s: cannot find this file in the working directory or beside the config file", found->path);
    return tn_name_failure(tn_read_key_file(path.path, found->file->limits, target, error), found->path, error);
}

/* An odd number of digits is read as if a 0 came first. */
static tenon_status add_hex_key(const tn_found *found, void *target, tenon_error *error)
{
    tn_key *key = target;
    const char *text = json_object_is_type(found->value, json_type_string) ? json_object_get_string(found->value) : "";
    size_t prefix = text[0] == '0' && (text[1] == 'x' || text[1] == 'X') ? 2 : 0;
    size_t digits = strspn(text + prefix, HEX_DIGITS);
    if (!digits || prefix + digits != (size_t)json_object_get_string_len(found->value))
        return tn_fail_field(found, "hex digits in quotes", error);
    if ((digits + 1) / 2 >= sizeof key->bytes - key->size)
        return tn_fail(error, TENON_OVER_LIMIT, "%s: a key has fewer than %d bytes", found->path, TN_MAX_KEY_BYTES);
    for (size_t i = 0; i < digits; i++) {
        size_t place = (size_t)(strchr(HEX_DIGITS, text[prefix + i]) - HEX_DIGITS);
        uint8_t *byte = &key->bytes[key->size + (i + digits % 2) / 2];
        *byte = (uint8_t)((size_t)*byte << 4 | (place < 16 ? place : place - 6));
    }
    key->size += (digits + 1) / 2;
    return TENON_OK;
}

/* In the order in which they make up the key. */
static const struct key_part {
    const char *name;
    tn_field_reader *add;
    bool used[2], required[2]; /* by mode */
} key_parts[] = {
    {"encryption_key", add_hex_key, {true, false}, {true, false}},
    {"key_file", add_key_file, {true, false}, {true, false}},
    {"encryption_efuse_key", add_hex_key, {true, true}, {false, true}},
};

/* An empty string counts as absent. */
static json_object *find_part(const tn_found *found, const struct key_part *part)
{
    json_object *value = json_object_object_get(found->value, part->name);
    return tn_is_empty_text(value) ? NULL : value;
}

static tenon_status add_parts(const tn_found *found, int mode, tn_key *key, tenon_error *error)
{
    for (const struct key_part *part = key_parts; part < key_parts + TN_COUNT(key_parts); part++) {
        tn_found member = {found->file, found->field,
                           tn_arena_format(found->file->arena, "%s.%s", found->path, part->name),
                           find_part(found, part)};
        if (!member.path)
            return tn_out_of_memory(error);
        if (!member.value && part->required[mode])
            return tn_fail(error, TENON_BAD_MODEL, "%s is missing, and mode %s needs it", member.path, modes[mode]);
        if (member.value && part->used[mode])
            TN_TRY(part->add(&member, key, error));
        else if (member.value)
            tn_warn_config(found->file, "%s is ignored in mode %s", member.path, modes[mode]);
    }
    return TENON_OK;
}

/* With encryption off, any placeholder will do. */
static tenon_status read_mode(const tn_found *found, void *target, tenon_error *error)
{
    key_settings *settings = target;
    if (!settings->on)
        return TENON_OK;
    double number = tn_number_in(found->value);
    int mode = number == 2;
    if (number != mode + 1)
        return tn_fail_field(found, "1 or 2", error);
    if (settings->mode >= 0 && settings->mode != mode)
        return tn_fail(error, TENON_BAD_MODEL, "%s contradicts \"encryption mode\"", found->path);
    settings->mode = mode;
    return TENON_OK;
}

static tenon_status read_encryption(const tn_found *found, bool on_by_default, tn_key *key, tenon_error *error)
{
    static const tn_field members[] = {
        {"whether_encryption", tn_read_boolean_field, offsetof(key_settings, on), .required = false},
        {.key = "encryption mode", .read = read_mode},
        {.key = "encryption_mode", .read = read_mode},
        {.key = "encryption_key"},
        {.key = "key_file"},
        {.key = "encryption_efuse_key"},
        {0},
    };
    static const tn_field object = {.members = members};
    key_settings settings = {.on = on_by_default, .mode = -1};
    TN_TRY(tn_read_object_field(&(tn_found){found->file, &object, found->path, found->value}, &settings, error));
    if (!settings.on && !json_object_object_get(found->value, "whether_encryption"))
        tn_warn_config(found->file, "%s.whether_encryption is missing, so the bundle is NOT encrypted", found->path);
    if (!settings.on)
        return TENON_OK;
    if (settings.mode < 0)
        return tn_fail(error, TENON_BAD_MODEL, "%s.encryption mode is missing: give 1 or 2", found->path);
    return add_parts(found, settings.mode, key, error);
}

tenon_status tn_read_encryption_field(const tn_found *found, void *target, tenon_error *error)
{
    return read_encryption(found, false, target, error);
}

static tenon_status read_key_config(const tn_found *found, void *target, tenon_error *error)
{
    tn_key *key = target;
    json_object *inner = NULL;
    json_object_object_get_ex(found->value, "encryption", &inner);
    tn_found object = {found->file, found->field, "encryption", inner ? inner : found->value};
    TN_TRY(read_encryption(&object, true, key, error));
    if (!key->size)
        return tn_fail(error, TENON_BAD_MODEL, "encryption.whether_encryption is false, so this file gives no key");
    return TENON_OK;
}

tenon_status tn_read_key_config(const tn_config_file *file, tn_key *key, tenon_error *error)
{
    static const tn_field root = {.read = read_key_config};
    return tn_read_config(file, &root, key, error);
}
