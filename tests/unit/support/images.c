#include "tests/unit/support/images.h"

#include "runtime/image/image.h"
#include "runtime/kernels/instruction_sets.h"
#include "tests/unit/support/test.h"

#include <string.h>

tenon_preprocess plain_steps(uint32_t color)
{
    return (tenon_preprocess){.struct_size = sizeof(tenon_preprocess), .color = color, .std = {1, 1, 1}};
}

tenon_port byte_port(const tenon_preprocess *steps, int64_t width, int64_t height)
{
    int64_t channels = steps->color == TENON_COLOR_GREY ? 1 : 3;
    tenon_port port = {"x", TENON_UINT8, 3, {height, width, channels}, height * width * channels, 0, 0, steps};
    if (steps->channels_first)
        memcpy(port.dims, (int64_t[]){channels, height, width}, 3 * sizeof(int64_t));
    return port;
}

/* With exactly the scratch memory asked for, dirty and misaligned. cmocka's allocator notices overruns. */
void apply_steps(const tenon_image *image, const tenon_port *port, void *result)
{
    size_t bytes = tenon_image_scratch_bytes(image, port), offset = image->width % 32;
    const tn_instruction_set *isa;
    for (size_t i = 0; (isa = tn_available_isa(i)); i++) {
        uint8_t *scratch = test_malloc(offset + bytes), *input = test_malloc(port->bytes);
        assert_int_equal(tn_image_to_input(isa->pixels, image, port, input, scratch + offset, bytes, NULL), TENON_OK);
        if (i == 0)
            memcpy(result, input, port->bytes);
        assert_memory_equal(result, input, port->bytes);
        test_free(input);
        test_free(scratch);
    }
}
