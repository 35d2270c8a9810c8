#include "compiler/base/limits.h"

#include "compiler/base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MEBI ((int64_t)1 << 20)
#define GIBI ((int64_t)1 << 30)

static const struct limit {
    const char *name;
    int64_t usual;
    int64_t ceiling; /* 0 unless the design sets one */
} table[TN_LIMIT_COUNT] = {
    [TN_LIMIT_FILE_BYTES] = {"file-bytes", 4 * GIBI, 0},
    [TN_LIMIT_UNPACKED_BYTES] = {"unpacked-bytes", 4 * GIBI, 0},
    [TN_LIMIT_EXPANDED_BYTES] = {"expanded-bytes", 128 * MEBI, 0},
    [TN_LIMIT_CONFIG_BYTES] = {"config-bytes", 16 * MEBI, GIBI}, /* json-c counts in int */
    [TN_LIMIT_NESTING] = {"nesting", TN_MAX_NESTING, TN_MAX_NESTING},
    [TN_LIMIT_LOOP_NESTING] = {"loop-nesting", 8, 8}, /* a body is built a few times for each loop around it */
    [TN_LIMIT_RANK] = {"rank", TENON_MAX_RANK, TENON_MAX_RANK},
    [TN_LIMIT_NODES] = {"nodes", 1000000, 256 * MEBI}, /* a value's id has 32 bits */
    [TN_LIMIT_TENSOR_BYTES] = {"tensor-bytes", TN_MAX_TENSOR_BYTES, TN_MAX_TENSOR_BYTES},
    [TN_LIMIT_CONSTANT_BYTES] = {"constant-bytes", 8 * GIBI, 0},
    [TN_LIMIT_IMAGE_PIXELS] = {"image-pixels", 256 * MEBI, 0},
    [TN_LIMIT_JPEG_SCANS] = {"jpeg-scans", 500, 0}, /* each is a pass over the image; encoders write about ten */
    [TN_LIMIT_SAMPLE_BYTES] = {"sample-bytes", 8 * GIBI, 0},
    [TN_LIMIT_LOOP_TRIPS] = {"loop-trips", MEBI, 16 * MEBI}, /* the most that a bundle may ask for */
    [TN_LIMIT_RUN_BYTES] = {"run-bytes", 4 * GIBI, 0},
    [TN_LIMIT_RUN_WORK] = {"run-work", 1024 * GIBI, 0},
};

int64_t tn_limit(const tenon_limits *limits, tn_limit_id id)
{
    return limits && limits->values[id] ? limits->values[id] : table[id].usual;
}

bool tn_expands_too_far(const tenon_limits *limits, uint64_t stored, uint64_t made)
{
    return made / TN_FREE_EXPANSION > stored &&
           tn_exceeds(limits, TN_LIMIT_EXPANDED_BYTES, made - stored * TN_FREE_EXPANSION);
}

static int64_t ceiling_of(const struct limit *limit)
{
    return limit->ceiling ? limit->ceiling : TN_LARGEST_LIMIT;
}

static tenon_status refuse_name(tenon_error *error)
{
    char names[TN_LIMIT_COUNT * 24];
    int used = 0;
    for (int id = 0; id < TN_LIMIT_COUNT; id++)
        used += snprintf(names + used, sizeof names - (size_t)used, "%s%s", id ? ", " : "", table[id].name);
    return tn_fail(error, TENON_BAD_MODEL, "expected NAME=VALUE, where NAME is one of %s", names);
}

tenon_status tn_set_limit(tenon_limits *limits, const char *text, tenon_error *error)
{
    for (int id = 0; id < TN_LIMIT_COUNT; id++) {
        const struct limit *limit = &table[id];
        size_t length = strlen(limit->name);
        if (strncmp(text, limit->name, length) != 0 || text[length] != '=')
            continue;
        uint64_t value;
        if (!tn_scan_bytes(text + length + 1, &value) || !value)
            return tn_fail(error, TENON_BAD_MODEL, "expected a whole number above 0, such as 40000, 64K or 2G");
        if (value > (uint64_t)ceiling_of(limit))
            return tn_fail(error, TENON_BAD_MODEL, "Tenon's design does not let %s be raised past %" PRId64,
                           limit->name, ceiling_of(limit));
        limits->values[id] = (int64_t)value;
        return TENON_OK;
    }
    return refuse_name(error);
}

void tn_set_limit_error_v(tenon_error *error, const tenon_limits *limits, tn_limit_id id, const char *format,
                          va_list arguments)
{
    char cause[sizeof error->message * 3 / 4]; /* so that a long name cannot push the limit out of the message */
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    const struct limit *limit = &table[id];
    int64_t value = tn_limit(limits, id), shown = value;
    const char *unit = "";
    if (strstr(limit->name, "-bytes")) {
        unit = value % GIBI == 0 ? " GiB" : value % MEBI == 0 ? " MiB" : " bytes";
        shown /= value % GIBI == 0 ? GIBI : value % MEBI == 0 ? MEBI : 1;
    }
    tn_set_error(error, TENON_OVER_LIMIT, "%s; the limit is %" PRId64 "%s, which --limit %s=N %s", cause, shown, unit,
                 limit->name, value < ceiling_of(limit) ? "can raise" : "can lower but not raise");
}

void tn_set_limit_error(tenon_error *error, const tenon_limits *limits, tn_limit_id id, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tn_set_limit_error_v(error, limits, id, format, arguments);
    va_end(arguments);
}
