/* A .tflite file. */
#include "fuzz/support/model.h"
#include "fuzz/support/mutation.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (tn_tflite_framework.recognize(data, size))
        fuzz_model(&tn_tflite_framework, data, size);
    return 0;
}

/* Moving bytes would break every offset, so this changes them in place. It favours small words, which are sizes,
 * indices and options rather than weights or names. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (size < 8 || fuzz_pick(&seed, 16) == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    uint8_t *place = data;
    int32_t word = INT32_MAX;
    for (size_t tries = fuzz_pick(&seed, 16) + 1; tries > 0 && (word < -8 || word > 200); tries--) {
        place = data + 4 * fuzz_pick(&seed, size / 4 - 1);
        memcpy(&word, place, sizeof word);
    }
    switch (fuzz_pick(&seed, 8)) {
    case 0:
        LLVMFuzzerMutate(place, 4, 4);
        break;
    case 1:
        place[fuzz_pick(&seed, 4)] = (uint8_t)fuzz_pick(&seed, fuzz_pick(&seed, 2) ? 20 : 210); /* a type or a code */
        break;
    case 2:
        place[0] += fuzz_pick(&seed, 2) ? 1 : -1;
        break;
    default:
        fuzz_write_number(&seed, place, fuzz_pick(&seed, 8) ? 4 : 8);
    }
    return size;
}
