/* Kneron's batch_input_params.json. The same text is also read as the file of --key-config. */
#include "compiler/compat/kneron/batch_params.h"
#include "fuzz/support/config.h"
#include "fuzz/support/target.h"

static void check_params(const tn_batch_params *params)
{
    bool sound = params->models.count && params->bundle.key.size < sizeof params->bundle.key.bytes;
    for (size_t i = 0; sound && i < params->models.count; i++) {
        const tn_batch_entry *entry = &params->models.items[i];
        sound = entry->id >= 0 && entry->id <= UINT32_MAX && entry->version <= UINT16_MAX && entry->model.exists;
    }
    if (!sound)
        fuzz_report("settings that make no sense were accepted");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tn_arena arena = {0};
    tenon_error error = {0};
    tn_config_file file = fuzz_config_file(data, size, &arena);
    file.secret = true;
    tn_batch_params params = {0};
    if (fuzz_succeeded(tn_read_batch_params(&file, &params, &error), &error))
        check_params(&params);
    tn_key key = {0};
    if (fuzz_succeeded(tn_read_key_config(&file, &key, &error), &error) && !key.size)
        fuzz_report("a key is empty");
    tn_arena_free(&arena);
    return 0;
}
