/* Stands in for libFuzzer in other builds: gives the target each file that is named. */
#include "compiler/base/file.h"
#include "fuzz/support/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        tn_buffer file = {0};
        tenon_error error;
        fprintf(stderr, "%s\n", argv[i]);
        if (tn_read_file(argv[i], NULL, &file, &error) != TENON_OK)
            fuzz_report(error.message);
        /* A buffer has room to spare, which would hide a read past the end. */
        uint8_t *exact = malloc(file.size ? file.size : 1);
        if (!exact)
            fuzz_report("out of memory");
        memcpy(exact, file.data, file.size);
        LLVMFuzzerTestOneInput(exact, file.size);
        free(exact);
        tn_buffer_free(&file);
    }
    return 0;
}
