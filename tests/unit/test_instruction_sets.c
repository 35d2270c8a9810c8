/* Each vector kernel against the portable one, which defines the bits for every CPU. An input ends where a page that
 * may not be read begins, so a stray load faults even under an emulator, where there is no sanitizer. */
#include "compiler/export/bundle/bundle.h"
#include "runtime/loader/loader.h"
#include "runtime/platform/platform.h"
#include "runtime/steps/move.h"
#include "tests/unit/support/operands.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MAX_SETS 8
#define FENCED_BYTES ((size_t)1 << 16) /* whole pages, whatever their size */
#define MAX_ROWS (2 * TN_TILE_ROWS + 1)
#define MAX_COLUMNS (4 * TN_PANEL + 5)
#define RESULT_WORDS 2048

enum {
    INPUTS,
    WEIGHTS,
    OTHERS,
    FENCE_COUNT
};

typedef struct fixture {
    tn_instruction_set sets[MAX_SETS]; /* the portable one is last */
    size_t count;
    uint8_t *fences[FENCE_COUNT];
    test_random random;
    uint32_t float_mode;
    _Alignas(TN_ALIGNMENT) float results[MAX_SETS][RESULT_WORDS];
    _Alignas(TN_ALIGNMENT) uint8_t workspace[TN_WORKSPACE_BYTES + 1];
} fixture;

static void find_sets(fixture *f)
{
    compiled_test t;
    begin_compiled_test(&t, 0);
    plain_output(&t, dense_input(&t, TENON_FLOAT32, TN_SHAPE(1), SMALL));
    lower_test_graph(&t);
    tn_buffer bytes = {0};
    tenon_bundle *bundle;
    assert_int_equal(tn_write_bundle(&t.program, 1, NULL, &bytes, &t.error), TENON_OK);
    assert_int_equal(tenon_bundle_open_memory(bytes.data, bytes.size, NULL, &bundle, &t.error), TENON_OK);
    for (; tenon_available_isa(f->count); f->count++) {
        tenon_instance_options options = {.struct_size = sizeof options, .isa = tenon_available_isa(f->count)};
        tenon_instance *instance;
        assert_in_range(f->count, 0, MAX_SETS - 1);
        assert_int_equal(tenon_instance_create(bundle, &options, &instance, &t.error), TENON_OK);
        f->sets[f->count] = *instance->isa;
        tenon_instance_destroy(instance);
    }
    tenon_bundle_close(bundle);
    tn_buffer_free(&bytes);
    end_compiled_test(&t);
}

static int set_up(void **state)
{
    static fixture f;
    find_sets(&f);
    for (size_t i = 0; i < FENCE_COUNT; i++) {
        uint8_t *pages = mmap(NULL, 2 * FENCED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_true(pages != MAP_FAILED);
        f.fences[i] = pages + FENCED_BYTES;
        assert_int_equal(mprotect(f.fences[i], FENCED_BYTES, PROT_NONE), 0);
    }
    memset(f.results, 0x55, sizeof f.results);
    f.float_mode = tn_set_float_mode(true);
    *state = &f;
    return 0;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    tn_restore_float_mode(f->float_mode);
    for (size_t i = 0; i < FENCE_COUNT; i++)
        munmap(f->fences[i] - FENCED_BYTES, 2 * FENCED_BYTES);
    return 0;
}

/* As a reproducible model has it. */
static tn_kernel kernel_of(const fixture *f, size_t set, size_t number)
{
    const tn_instruction_set *isa = &f->sets[set];
    const tn_kernel *tables[] = {isa->fused, isa->tables[0], isa->tables[1], isa->tables[2]};
    size_t i = 0;
    while (i + 1 < TN_COUNT(tables) && !(tables[i] && tables[i][number].source))
        i++;
    return tables[i][number];
}

static size_t any_size(fixture *f, int most)
{
    return (size_t)random_int(&f->random, 1, most);
}

static void *fenced_bytes(fixture *f, int fence, size_t count)
{
    assert_in_range(count, 1, FENCED_BYTES);
    uint8_t *bytes = f->fences[fence] - count;
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)random_bits(&f->random);
    return bytes;
}

/* `odd` is the share of those on which processors' instructions differ. */
static float *fenced_floats(fixture *f, int fence, size_t count, double odd)
{
    static const float oddities[] = {0.0F, -0.0F, 0.0F, -0.0F, NAN, INFINITY, -INFINITY, 0.5F, -2.5F, 3e9F, -3e9F};
    float *numbers = fenced_bytes(f, fence, count * sizeof(float));
    for (size_t i = 0; i < count; i++)
        numbers[i] = random_chance(&f->random, odd) ? oddities[any_size(f, TN_COUNT(oddities)) - 1]
                                                    : (float)random_real(&f->random, -4, 4);
    return numbers;
}

/* Compares what should be untouched too, and clears it all. Among floats, any NaN is as good as another. */
static void assert_same_results(fixture *f, bool floats, const char *what, size_t which)
{
    const void *bytes = f->results;
    const uint32_t(*bits)[RESULT_WORDS] = bytes;
    size_t last = f->count - 1;
    for (size_t set = 0; set < last; set++)
        for (size_t i = 0; i < RESULT_WORDS; i++)
            if (memcmp(&bits[set][i], &bits[last][i], sizeof(uint32_t)) != 0 &&
                !(floats && isnan(f->results[set][i]) && isnan(f->results[last][i])))
                fail_msg("%s, %s %zu: word %zu is %a, not %a", f->sets[set].name, what, which, i, f->results[set][i],
                         f->results[last][i]);
    memset(f->results, 0x55, f->count * sizeof f->results[0]);
}

typedef struct product_case {
    tn_product product;
    size_t rows, column;
    size_t input_words, weight_words, places;
    ptrdiff_t offsets[MAX_ROWS];
} product_case;

/* As n goes on, every count of rows meets every count of columns. `unit` elements make a word. */
static void shape_product(fixture *f, size_t n, size_t unit, product_case *c)
{
    size_t run = any_size(f, 9 * (int)unit), words = tn_divide_up(run, unit);
    size_t outer = any_size(f, 2), inner = any_size(f, 2), columns = n / MAX_ROWS + 1;
    c->rows = n % MAX_ROWS + 1;
    c->column = columns > TN_PANEL && random_chance(&f->random, 0.2) ? TN_PANEL : 0;
    c->places = tn_divide_up(columns, TN_PANEL) * TN_PANEL;
    c->input_words = c->rows - 1 + outer * inner * words;
    c->weight_words = c->places * outer * inner * words;
    for (size_t m = 0; m < c->rows; m++)
        c->offsets[m] = (ptrdiff_t)(m * 4);
    c->product = (tn_product){.offsets = c->offsets,
                              .outer_count = outer,
                              .inner_count = inner,
                              .run = run,
                              .outer_stride = (ptrdiff_t)(inner * words * 4),
                              .inner_stride = (ptrdiff_t)(words * 4),
                              .y_stride = columns + any_size(f, 2) - 1,
                              .residual_stride = columns,
                              .column_end = columns};
}

static void float_tiles_of_every_shape(void **state)
{
    fixture *f = *state;
    for (size_t n = 0; n < MAX_ROWS * MAX_COLUMNS; n++) {
        product_case c;
        shape_product(f, n, 1, &c);
        tn_product *p = &c.product;
        p->a = (const uint8_t *)fenced_floats(f, INPUTS, c.input_words, 0.01);
        const float *weights = fenced_floats(f, WEIGHTS, c.places + c.weight_words, 0.01);
        p->bias = n % 3 ? weights : NULL;
        p->weights = weights + c.places;
        p->residual = n % 2 ? fenced_floats(f, OTHERS, c.rows * p->column_end, 0.01) : NULL;
        p->low = n % 5 ? -INFINITY : 0;
        p->high = n % 7 ? INFINITY : 6;
        for (size_t set = 0; set < f->count; set++) {
            p->y = f->results[set];
            kernel_of(f, set, TN_KERNEL_FLOAT_PRODUCT).multiply(p, c.rows, c.column);
        }
        assert_same_results(f, true, "case", n);
    }
}

static tn_byte_range any_range(fixture *f)
{
    return (tn_byte_range){.zero = (uint8_t)any_size(f, 256),
                           .low = (uint8_t)(any_size(f, 40) - 1),
                           .high = (uint8_t)(256 - any_size(f, 40))};
}

static void byte_tiles_of_every_shape(void **state)
{
    fixture *f = *state;
    for (size_t n = 0; n < MAX_ROWS * MAX_COLUMNS; n++) {
        product_case c;
        shape_product(f, n, TN_DOT_BYTES, &c);
        tn_product *p = &c.product;
        p->a = fenced_bytes(f, INPUTS, c.input_words * TN_DOT_BYTES);
        int32_t *bias = fenced_bytes(f, WEIGHTS, (2 * c.places + c.weight_words) * TN_DOT_BYTES),
                *offsets = bias + c.places;
        float *multipliers = fenced_floats(f, OTHERS, c.places, 0.05);
        for (size_t i = 0; i < c.places; i++) {
            bias[i] %= 50000;
            offsets[i] %= 10;
            multipliers[i] *= 0x1p-10F;
        }
        p->bias = bias;
        p->weights = offsets + c.places;
        tn_requantization q = {
            multipliers, offsets, NULL, any_range(f), .real_result = n % 4 == 0, .workspace = f->workspace};
        p->integer = &q;
        for (size_t set = 0; set < f->count; set++) {
            p->y = f->results[set];
            tn_multiply_kernel *multiply = kernel_of(f, set, TN_KERNEL_BYTE_PRODUCT).multiply;
            if (n % 3)
                multiply(p, c.rows, c.column);
            else
                kernel_of(f, set, TN_KERNEL_WITH_ROW_SUMS).with_row_sums(multiply, p, c.rows, c.column);
        }
        assert_same_results(f, q.real_result, "case", n);
    }
}

static void short_tiles_of_every_shape(void **state)
{
    fixture *f = *state;
    for (size_t n = 0; n < MAX_ROWS * MAX_COLUMNS; n++) {
        product_case c;
        shape_product(f, n, TN_DOT_BYTES, &c);
        tn_product *p = &c.product;
        p->a = fenced_bytes(f, INPUTS, c.input_words * TN_DOT_BYTES);
        p->weights = fenced_bytes(f, WEIGHTS, c.weight_words * TN_DOT_BYTES);
        p->y_stride = c.places;
        for (size_t set = 0; set < f->count; set++) {
            p->y = f->results[set];
            kernel_of(f, set, TN_KERNEL_SHORT_PRODUCT).multiply(p, c.rows, c.column);
            for (size_t m = 0; m < c.rows; m++) /* rows are written to the end of a vector */
                memset(f->results[set] + m * c.places + p->column_end, 0, (c.places - p->column_end) * sizeof(float));
        }
        assert_same_results(f, false, "case", n);
    }
}

static void float_maps_agree_on_zeros_and_nan(void **state)
{
    fixture *f = *state;
    for (size_t n = 0; n < (size_t)20 * TN_FN_COUNT; n++) {
        size_t function = n % TN_FN_COUNT, columns = any_size(f, 70);
        size_t kernel = tn_map_signature((uint32_t)function).kernel;
        if (!kernel)
            continue;
        tn_plane plane = {.rows = 1,
                          .columns = columns,
                          .a = fenced_floats(f, INPUTS, columns, 0.5),
                          .b = fenced_floats(f, OTHERS, columns, 0.5),
                          .call = {.alpha = random_chance(&f->random, 0.5) ? 0 : -3, .beta = 6}};
        for (size_t set = 0; set < f->count; set++) {
            plane.y = f->results[set];
            kernel_of(f, set, kernel).map(&plane);
        }
        assert_same_results(f, true, "function", function);
    }
}

static void rows_are_summed_in_one_order(void **state)
{
    fixture *f = *state;
    for (size_t size = 1; size < 150; size++) {
        const float *x = fenced_floats(f, INPUTS, size, size % 4 ? 0 : 0.1);
        for (size_t set = 0; set < f->count; set++) {
            float *y = f->results[set];
            for (size_t kind = 0; kind < TN_FOLD_PRODUCT; kind++)
                kernel_of(f, set, TN_KERNEL_SUM_OF_ROWS + 2 * kind).fold_rows(x, size, 1, y++);
            kernel_of(f, set, TN_KERNEL_FLOAT_SOFTMAX).softmax(x, y, 1, size, size, false);
            kernel_of(f, set, TN_KERNEL_FLOAT_SOFTMAX).softmax(x, y + 2 * size, size / 3, 3, 3, true);
            kernel_of(f, set, TN_KERNEL_WEIGH_ROWS).weigh(x, x, size, 0, 1, y + 3 * size, 1);
            kernel_of(f, set, TN_KERNEL_WEIGH_COLUMNS).weigh(x, x, (size + 1) / 2, 1, size / 2, y + 3 * size + 1, 1);
            kernel_of(f, set, TN_KERNEL_NORMALIZE).normalize(x, y + size, 1, size, true, 1e-5F, x, x);
        }
        assert_same_results(f, true, "size", size);
    }
}

#define LIST_TYPED_MAP(function, from, to, value)                                                                      \
    {TN_KERNEL_##function##_##from##_##to, TENON_##from, TENON_##to, TN_FN_##function},

static void typed_maps_agree_on_any_bits(void **state)
{
    static const uint32_t maps[][4] = {TN_TYPED_MAPS(LIST_TYPED_MAP)};
    fixture *f = *state;
    for (size_t n = 0; n < 10 * TN_COUNT(maps); n++) {
        const uint32_t *map = maps[n % TN_COUNT(maps)];
        ptrdiff_t row_strides[4] = {0}, strides[4] = {1};
        tn_typed_plane plane = {1, any_size(f, 200), {NULL}, row_strides, strides};
        for (int i = 1; i < 4; i++) {
            size_t size = i == 1 && map[3] == TN_FN_SELECT ? 1 : tenon_dtype_size(map[1]);
            strides[i] = random_chance(&f->random, 0.8);
            plane.first[i] = fenced_bytes(f, i - 1, (strides[i] ? plane.columns : 1) * size);
        }
        for (size_t set = 0; set < f->count; set++) {
            plane.first[0] = f->results[set];
            kernel_of(f, set, map[0]).typed_map(&plane);
        }
        if (map[2] != TENON_FLOAT64) /* whose NaNs may differ */
            assert_same_results(f, map[2] == TENON_FLOAT32, "typed map", n % TN_COUNT(maps));
        memset(f->results, 0x55, sizeof f->results);
    }
}

/* The result must also be what the strides say, and nothing around it may change. */
static void moves_of_every_shape(void **state)
{
    fixture *f = *state;
    for (size_t n = 0; n < 4000; n++) {
        size_t size = n % 2 ? 4 : 1, sides[] = {any_size(f, 75), any_size(f, n % 3 ? 5 : 22)};
        size_t rows = sides[n / 2 % 2], columns = sides[1 - n / 2 % 2], gap = random_chance(&f->random, 0.3);
        ptrdiff_t from_column = n % 5 ? (ptrdiff_t)(rows + gap) : (ptrdiff_t)any_size(f, 4) - 2;
        ptrdiff_t from_row = n % 5 ? 1 : (ptrdiff_t)(2 * columns);
        tn_move m = {rows, columns,  size,       (ptrdiff_t)(columns + random_chance(&f->random, 0.3)),
                     1,    from_row, from_column};
        size_t across = (columns - 1) * (size_t)labs(from_column);
        const uint8_t *from = fenced_bytes(f, INPUTS, ((rows - 1) * (size_t)from_row + across + 1) * size);
        from += from_column < 0 ? across * size : 0;
        uint8_t *got = (uint8_t *)f->results[0], *want = (uint8_t *)f->results[1];
        for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++)
            for (ptrdiff_t column = 0; column < (ptrdiff_t)columns; column++)
                memcpy(want + (row * m.to_row + column) * (ptrdiff_t)size,
                       from + (row * from_row + column * from_column) * (ptrdiff_t)size, size);
        tn_move_block(&m, got, from);
        assert_memory_equal(got, want, sizeof f->results[0]);
    }
    memset(f->results, 0x55, sizeof f->results);
}

static void byte_maps_of_every_length(void **state)
{
    fixture *f = *state;
    const size_t kinds = TN_QUANTIZED_END - TN_BYTES_QUANTIZE;
    for (size_t n = 0; n < 70 * kinds; n++) {
        size_t kind = TN_BYTES_QUANTIZE + n % kinds, columns = n / kinds + 1;
        const tn_signature takes = tn_map_signature((uint32_t)kind);
        const size_t rows = any_size(f, 3), count = rows * columns;
        tn_plane plane = {.rows = rows,
                          .columns = columns,
                          .a = takes.input_bytes == sizeof(float) ? fenced_floats(f, INPUTS, count, 0.3)
                                                                  : fenced_bytes(f, INPUTS, count * takes.input_bytes),
                          .b = takes.second_bytes == sizeof(float)
                                   ? fenced_floats(f, OTHERS, count, 0.3)
                                   : fenced_bytes(f, OTHERS, kind == TN_BYTES_LOOKUP ? 256 : count),
                          .y_stride = (ptrdiff_t)columns,
                          .a_stride = (ptrdiff_t)columns,
                          .b_stride = (ptrdiff_t)columns,
                          .call = {(uint16_t)kind, {100, 140}, 0x1p-5F, 0.7F, any_range(f)}};
        plane.call.range.flip = 128;
        for (size_t set = 0; set < f->count; set++) {
            plane.y = f->results[set];
            kernel_of(f, set, tn_map_signature((uint32_t)kind).kernel).map(&plane);
        }
        assert_same_results(f, false, "case", n);
    }
}

static void depthwise_bytes_with_any_padding(void **state)
{
    fixture *f = *state;
    for (size_t n = 0; n < 400; n++) {
        uint32_t kernel = 3 + 2 * (uint32_t)(n % 3), stride = (uint32_t)any_size(f, 2),
                 outputs = (uint32_t)any_size(f, 19);
        size_t channels = n % 4 ? 8 * any_size(f, 10) : any_size(f, 80), count = any_size(f, 5);
        size_t places = tn_divide_up(channels, TN_PANEL) * TN_PANEL,
               width = any_size(f, (int)(outputs * stride + kernel));
        const uint8_t *x = fenced_bytes(f, INPUTS, TN_DOT_BYTES * width * channels);
        tn_row_group row_groups[5] = {0};
        for (size_t i = 0; i < count; i++)
            row_groups[i].used = UINT32_MAX;
        for (size_t i = 0; i < count * TN_DOT_BYTES; i++) {
            row_groups[i / TN_DOT_BYTES].rows[i % TN_DOT_BYTES] =
                x + (any_size(f, TN_DOT_BYTES) - 1) * width * channels;
            row_groups[i / TN_DOT_BYTES].real |= random_chance(&f->random, 0.7) ? 0xFFU << i % TN_DOT_BYTES * 8 : 0;
        }
        int32_t *bias = fenced_bytes(f, WEIGHTS, places * (1 + count * kernel) * TN_DOT_BYTES);
        float *multipliers = fenced_floats(f, OTHERS, places, 0);
        for (size_t i = 0; i < places; i++) {
            bias[i] %= 50000;
            multipliers[i] *= 0x1p-11F;
        }
        tn_window_row row = {.row_groups = row_groups,
                             .count = count,
                             .pixel_stride = (ptrdiff_t)channels,
                             .channels = channels,
                             .columns = {.input = (uint32_t)width,
                                         .output = outputs,
                                         .kernel = kernel,
                                         .stride = stride,
                                         .dilation = 1,
                                         .pad = (uint32_t)any_size(f, (int)kernel) - 1},
                             .weights = bias + places,
                             .bias = bias,
                             .panel_stride = count * kernel * TN_PANEL,
                             .multipliers = multipliers,
                             .input_zero = (uint8_t)any_size(f, 256),
                             .range = any_range(f),
                             .lines = 1,
                             .workspace = f->workspace,
                             .lines_done = &(size_t){0},
                             .y_stride = channels + 1};
        for (size_t set = 0; set < f->count; set++) {
            row.y = (uint8_t *)f->results[set];
            kernel_of(f, set, TN_KERNEL_BYTE_DEPTHWISE).window(&row);
        }
        assert_same_results(f, false, "case", n);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float_tiles_of_every_shape),       cmocka_unit_test(byte_tiles_of_every_shape),
        cmocka_unit_test(short_tiles_of_every_shape),       cmocka_unit_test(float_maps_agree_on_zeros_and_nan),
        cmocka_unit_test(rows_are_summed_in_one_order),     cmocka_unit_test(byte_maps_of_every_length),
        cmocka_unit_test(typed_maps_agree_on_any_bits),     cmocka_unit_test(moves_of_every_shape),
        cmocka_unit_test(depthwise_bytes_with_any_padding),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
