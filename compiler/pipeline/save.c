/* Saves keys, and results under names that do not promise another format. */
#include "compiler/base/file.h"
#include "compiler/base/text.h"
#include "compiler/import/formats.h"
#include "compiler/options/options.h"

#include <unistd.h>

typedef struct written_format {
    const char *suffix, *title;
    const char *advice; /* for one who wanted this format */
} written_format;

enum {
    ONNX,
    BUNDLE,
    INTEL_HEX
};

static const written_format written_formats[] = {
    [ONNX] = {".onnx", "ONNX", ", or use convert or quantize"},
    [BUNDLE] = {".tenon", "a binary bundle", ", or use compile with the default --format"},
    [INTEL_HEX] = {".hex", "Intel HEX", ", or use compile with --format hex"},
};

static tenon_status check_suffix(const char *path, const written_format *format, tenon_error *error)
{
    const char *suffix = strrchr(path, '.'), *advice = NULL;
    if (!suffix || tn_same_word(suffix, format->suffix))
        return TENON_OK;
    for (size_t i = 0; i < TN_COUNT(written_formats); i++)
        if (tn_same_word(suffix, written_formats[i].suffix))
            advice = written_formats[i].advice;
    if (!advice && !tn_names_a_format(suffix))
        return TENON_OK;
    return tn_fail(error, TENON_IO_ERROR, "cannot write '%s': the result is %s, not a %s file; end the name in %s%s",
                   path, format->title, suffix, format->suffix, advice ? advice : "");
}

tenon_status tenon_options_reserve_result(tenon_options *options, const char *path, tenon_result_kind kind,
                                          tenon_error *error)
{
    int format = kind == TENON_RESULT_ONNX ? ONNX : options->intel_hex ? INTEL_HEX : BUNDLE;
    TN_TRY(check_suffix(path, &written_formats[format], error));
    return tenon_options_reserve_output(options, path, error);
}

/* NULL for anything else, such as a report. */
static const written_format *format_of(const uint8_t *data, size_t size)
{
    size_t hex_length = strlen(TN_INTEL_HEX_START);
    if (tenon_is_bundle(data, size))
        return &written_formats[BUNDLE];
    if (size >= hex_length && memcmp(data, TN_INTEL_HEX_START, hex_length) == 0)
        return &written_formats[INTEL_HEX];
    return tn_looks_like_onnx(data, size) ? &written_formats[ONNX] : NULL;
}

tenon_status tenon_bytes_save(const tenon_bytes *bytes, const char *path, tenon_error *error)
{
    const written_format *format = format_of(tenon_bytes_data(bytes), tenon_bytes_size(bytes));
    if (format)
        TN_TRY(check_suffix(path, format, error));
    return tn_write_file(path, tenon_bytes_data(bytes), tenon_bytes_size(bytes), error);
}

tenon_status tenon_keygen(const char *path, tenon_error *error)
{
    uint8_t key[TN_KEY_BYTES];
    if (getentropy(key, sizeof key) != 0)
        return tn_fail(error, TENON_IO_ERROR, "the system gave no random bytes");
    tenon_status status = tn_create_private_file(path, key, sizeof key, error);
    explicit_bzero(key, sizeof key);
    return status;
}
