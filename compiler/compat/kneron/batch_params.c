#include "compiler/compat/kneron/batch_params.h"

#include "compiler/base/map.h"
#include "compiler/base/path.h"
#include "compiler/base/text.h"

#include <json.h>
#include <json_visit.h>
#include <stdlib.h>

#define MAX_EXACT_INTEGER 9007199254740991.0 /* in a double */
#define SWITCH "whether_encryption"

static bool parse_hex(const char *text, size_t most_digits, uint64_t *number)
{
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    *number = strtoull(text, NULL, 16);
    return digits > 0 && digits <= most_digits && !text[digits];
}

bool tn_parse_version(const char *text, uint32_t *version)
{
    uint64_t number;
    bool valid = parse_hex(text, 4, &number);
    *version = (uint32_t)number;
    return valid;
}

bool tn_parse_address(const char *text, uint64_t *address)
{
    bool prefixed = tn_same_letters(text, "0x", 2);
    return parse_hex(text + (prefixed ? 2 : 0), 16, address) &&
           (prefixed || *address < 10 || text[strspn(text, "0123456789")]);
}

static tenon_status read_version(const tn_found *found, void *target, tenon_error *error)
{
    const char *text;
    tenon_status status = tn_read_text_field(found, (void *)&text, error);
    if (status == TENON_BAD_MODEL || (status == TENON_OK && !tn_parse_version(text, target)))
        return tn_fail_field(found, TN_VERSION_FORM " in quotes, such as \"1\" or \"0a2f\"", error);
    return status;
}

static tenon_status read_address(const tn_found *found, void *target, tenon_error *error)
{
    tn_address *address = target;
    address->given = !tn_is_empty_text(found->value);
    if (json_object_is_type(found->value, json_type_string)) {
        bool valid = !address->given || tn_parse_address(json_object_get_string(found->value), &address->value);
        return valid ? TENON_OK : tn_fail_field(found, TN_ADDRESS_FORM ", in quotes, or a whole number", error);
    }
    int64_t number;
    TN_TRY(tn_read_integer_field(found, &number, error));
    address->value = (uint64_t)number;
    return TENON_OK;
}

static tenon_status read_model_path(const tn_found *found, void *target, tenon_error *error)
{
    const tn_config_path *model = target;
    TN_TRY(tn_read_path_field(found, target, error));
    if (tn_has_suffix(model->path, ".bie"))
        return tn_fail(error, TENON_UNSUPPORTED,
                       "%s: '%s' is a .bie, which Kneron encrypts so that only its own toolchain reads it; give the "
                       "ONNX model that it was made from, with input_params or radix_json",
                       found->path, model->path);
    return tn_require_config_path(model, error);
}

static tenon_status read_optional_path(const tn_found *found, void *target, tenon_error *error)
{
    return tn_is_empty_text(found->value) ? TENON_OK : tn_read_path_field(found, target, error);
}

#define ENTRY(member) offsetof(tn_batch_entry, member)
#define PARAMS(member) offsetof(tn_batch_params, member)

static const tn_field entry_fields[] = {
    {"id", tn_read_integer_field, ENTRY(id), .required = true, .most = UINT32_MAX},
    {"version", read_version, ENTRY(version), .required = true},
    {"path", read_model_path, ENTRY(model), .required = true},
    {"input_params", read_optional_path, ENTRY(input_params), .required = false},
    {"radix_json", read_optional_path, ENTRY(radix_json), .required = false},
    {"float", tn_read_boolean_field, ENTRY(stays_float), .required = false},
    {0},
};

static const tn_field file_fields[] = {
    {"models", tn_read_list_field, PARAMS(models), .required = true, .members = entry_fields,
     .item_size = sizeof(tn_batch_entry)},
    {"model_section_addr", read_address, PARAMS(bundle.address), .most = MAX_EXACT_INTEGER},
    {"dedicated_output_buffer", tn_read_boolean_field, PARAMS(bundle.dedicated_outputs), .required = false},
    {"weight_compress", tn_read_boolean_field, PARAMS(bundle.compress), .required = false},
    {"encryption", tn_read_encryption_field, PARAMS(bundle.key), .required = false},
    {0},
};

/* NOLINTNEXTLINE(readability-non-const-parameter): json-c sets the signature */
static int find_stray_switch(json_object *value, int flags, json_object *parent, const char *key, size_t *index,
                             void *encryption)
{
    (void)value, (void)flags, (void)index;
    bool stray = key && tn_same_word(key, SWITCH) && (parent != encryption || strcmp(key, SWITCH) != 0);
    return stray ? JSON_C_VISIT_RETURN_ERROR : JSON_C_VISIT_RETURN_CONTINUE;
}

/* A switch in the wrong place, or under a misspelt name, would give a plain bundle with only a warning. */
static tenon_status refuse_stray_switch(json_object *root, tenon_error *error)
{
    if (json_c_visit(root, 0, find_stray_switch, json_object_object_get(root, "encryption")) < 0)
        return tn_fail(error, TENON_BAD_MODEL,
                       SWITCH " belongs in the object called encryption, at the top of the file; both are lower case");
    return TENON_OK;
}

static tenon_status read_current_layout(const tn_found *found, void *target, tenon_error *error)
{
    bool has_models = json_object_object_get_ex(found->value, "models", NULL);
    if (!has_models && json_object_object_get_ex(found->value, "model_info", NULL))
        return tn_fail(error, TENON_BAD_MODEL,
                       "models is missing, and there is a model_info: this is an input_params.json; use --config");
    if (!has_models && json_object_object_get_ex(found->value, "input_onnx_file", NULL))
        return tn_fail(error, TENON_UNSUPPORTED,
                       "models is missing, and input_onnx_file is at the top: this is the flat layout of Kneron "
                       "toolchains before v0.10; list each model in models, as docs/kneron.md shows");
    TN_TRY(refuse_stray_switch(found->value, error));
    return tn_read_object_field(found, target, error);
}

tenon_status tn_read_batch_params(const tn_config_file *file, tn_batch_params *params, tenon_error *error)
{
    static const tn_field root = {.read = read_current_layout, .members = file_fields};
    params->bundle.dedicated_outputs = true;
    TN_TRY(tn_read_config(file, &root, params, error));
    if (!params->models.count)
        return tn_fail(error, TENON_BAD_MODEL, "models is empty");
    tn_map by_id = {0};
    for (size_t i = 0; i < params->models.count; i++) {
        tn_batch_entry *entry = &params->models.items[i];
        const tn_batch_entry *first = tn_map_get_bytes(&by_id, &entry->id, sizeof entry->id);
        if (first)
            return tn_fail(error, TENON_BAD_MODEL, "models[%zu].id: %lld is a duplicate of models[%td].id", i,
                           (long long)entry->id, first - params->models.items);
        if (!tn_map_put_bytes(&by_id, file->arena, &entry->id, sizeof entry->id, entry))
            return tn_out_of_memory(error);
        if (entry->stays_float && (entry->input_params.path || entry->radix_json.path))
            return tn_fail(error, TENON_BAD_MODEL, "models[%zu].float is true, so remove input_params and radix_json",
                           i);
    }
    return TENON_OK;
}
