/* A program that adopts its user's locale, as most do, and then calls the library.
 * Usage: locale_host JOB MODEL OUTPUT [--OPTION VALUE]... [QUANTISED INPUT] */
#include "compiler/pipeline/compilation.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>

static tenon_status make(const char *job, const char *model, const tenon_options *options, char **rest,
                         tenon_bytes **result, tenon_bytes **other, tenon_error *error)
{
    if (strcmp(job, "compile") == 0)
        return tenon_compile(model, options, result, error);
    if (strcmp(job, "convert") == 0)
        return tenon_convert(model, options, result, error);
    if (strcmp(job, "inspect") == 0)
        return tenon_inspect(model, options, result, error);
    if (strcmp(job, "graph") == 0)
        return tn_dump(model, options, job, result, error);
    if (strcmp(job, "quantize") == 0)
        return tenon_quantize(model, options, result, error);
    if (strcmp(job, "ranges") == 0)
        return tenon_quantize_with_ranges(model, options, other, result, error);
    const char *const *inputs = (const char *const *)rest + 1;
    if (strcmp(job, "simulate") == 0)
        return tenon_simulate(model, rest[0], inputs, 1, options, result, NULL, error);
    return tenon_simulate(model, rest[0], inputs, 1, options, other, result, error);
}

static tenon_status run(char **words, tenon_options *options, tenon_error *error)
{
    const char *job = words[0], *model = words[1], *output = words[2];
    for (words += 3; *words && strncmp(*words, "--", 2) == 0; words += 2)
        TN_TRY(tenon_options_set(options, words[0] + 2, words[1], error));
    if (strcmp(job, "emit-c") == 0)
        return tenon_emit_c(model, options, output, error);
    tenon_bytes *result = NULL, *other = NULL;
    tenon_status status = make(job, model, options, words, &result, &other, error);
    if (status == TENON_OK)
        status = tenon_bytes_save(result, output, error);
    tenon_bytes_free(result);
    tenon_bytes_free(other);
    return status;
}

int main(int argc, char **argv)
{
    tenon_options *options;
    tenon_error error;
    if (argc < 4 || tenon_options_create(&options, &error) != TENON_OK)
        return 2;
    (void)setlocale(LC_ALL, "");
    tenon_status status = run(argv + 1, options, &error);
    tenon_options_destroy(options);
    if (status != TENON_OK)
        (void)fprintf(stderr, "%s\n", error.message);
    printf("%.1f", 0.5); /* shows that the locale was in force, and still is */
    return status != TENON_OK;
}
