#include "fuzz/support/config.h"

#include "fuzz/support/folder.h"
#include "fuzz/support/target.h"

#include <string.h>

/* NOLINTBEGIN(*-reserved-identifier, cert-dcl*): the linker sets these names */
int __real_access(const char *path, int mode);
int __wrap_access(const char *path, int mode);

/* The readers open no file that this does not find. */
int __wrap_access(const char *path, int mode)
{
    size_t length = strlen(fuzz_folder());
    bool inside = strncmp(path, fuzz_folder(), length) == 0 && path[length] == '/' && !strstr(path + length, "..");
    return inside ? __real_access(path, mode) : -1;
}
/* NOLINTEND(*-reserved-identifier, cert-dcl*) */

static void read_warning(void *user, const char *message)
{
    (void)user;
    if (!strlen(message))
        fuzz_report("a warning is empty");
}

tn_config_file fuzz_config_file(const uint8_t *data, size_t size, tn_arena *arena)
{
    static bool furnished;
    if (!furnished) {
        static const char contents[] = "stands for a model, an image or a key";
        fuzz_write("model.onnx", contents, sizeof contents);
        fuzz_write("key", contents, sizeof contents);
        fuzz_write("empty", contents, 0);
        furnished = true;
    }
    return (tn_config_file){.path = fuzz_write("config.json", data, size), .arena = arena, .on_warning = read_warning};
}
