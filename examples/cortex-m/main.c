/* Runs the model once. Real firmware fills the inputs from a sensor; here they come from a file on the host. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>

#ifndef INPUT_FILE
#define INPUT_FILE ""
#endif

#define MOST_PRINTED 16

static int fail(const char *subject, const char *problem)
{
    fprintf(stderr, "%s: %s\n", subject, problem);
    return EXIT_FAILURE;
}

static void print_first_output(void)
{
    const MODEL_OUTPUT_0_TYPE *output = model_output(0);
    size_t count = model_output_bytes(0) / sizeof *output, largest = 0;
    printf("output 0:");
    for (size_t i = 0; i < count; i++) {
        if (i < MOST_PRINTED)
            printf(" %g", (double)output[i]);
        if (output[i] > output[largest])
            largest = i;
    }
    printf("%s\nlargest: element %lu\n", count > MOST_PRINTED ? " ..." : "", (unsigned long)largest);
}

/* Returns NULL, or what is wrong with the file. */
static const char *read_inputs(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return "cannot be opened";
    size_t missing = 0;
    for (size_t i = 0; i < MODEL_INPUT_COUNT; i++)
        missing += model_input_bytes(i) - fread(model_input(i), 1, model_input_bytes(i), file);
    int next = fgetc(file);
    fclose(file);
    if (missing)
        return "is shorter than the model's inputs";
    return next == EOF ? NULL : "is longer than the model's inputs";
}

int main(void)
{
    const char *problem = *INPUT_FILE ? read_inputs(INPUT_FILE) : NULL; /* the arena starts as zeros */
    if (problem)
        return fail(INPUT_FILE, problem);
    if (model_run() != 0)
        return fail("the model", model_error());

    printf("arena: %lu bytes\n", (unsigned long)MODEL_ARENA_BYTES);
    print_first_output();
    return EXIT_SUCCESS;
}
