/* Kneron's input_params.json. The same text is also read as a file of ranges. */
#include "compiler/compat/kneron/input_params.h"
#include "compiler/transform/quantize/range_file.h"
#include "fuzz/support/config.h"
#include "fuzz/support/target.h"

#include <math.h>

static void check_params(const tn_input_params *params)
{
    bool sound = params->outlier > 0 && params->outlier <= 1 && params->color && params->quarter_turns < 4 &&
                 !params->crop_width == !params->crop_height && !params->mean == !params->std;
    for (int c = 0; sound && params->mean && c < 3; c++)
        sound = isfinite(params->mean[c]) && isfinite(params->std[c]) && params->std[c] > 0;
    for (size_t i = 0; sound && i < params->calibration.count; i++) {
        const tn_input_images *entry = &params->calibration.items[i];
        sound = tn_find_input_images(&params->calibration, entry->input) == entry && *entry->images.path;
    }
    if (!sound)
        fuzz_report("settings that make no sense were accepted");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tn_arena arena = {0};
    tenon_error error = {0};
    tn_config_file file = fuzz_config_file(data, size, &arena);
    tn_input_params params;
    bool wants_model = size % 2;
    if (fuzz_succeeded(tn_read_input_params(&file, wants_model, &params, &error), &error))
        check_params(&params);
    tn_map ranges = {0};
    fuzz_succeeded(tn_read_range_file(&file, &ranges, &error), &error);
    tn_arena_free(&arena);
    return 0;
}
