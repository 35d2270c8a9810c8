// compile_model MODEL BUNDLE
#include <cstdio>
#include <tenon/compiler.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    tenon_error error;
    tenon_bytes *bundle;
    bool failed = tenon_compile(argv[1], nullptr, &bundle, &error) || tenon_bytes_save(bundle, argv[2], &error);
    if (failed)
        std::fprintf(stderr, "%s\n", error.message);
    tenon_bytes_free(bundle);
    return failed;
}
