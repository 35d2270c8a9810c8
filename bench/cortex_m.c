/* Firmware for cortex_m.py. Runs an emitted model on each sample in inputs.bin, writes outputs.bin, and prints the most
 * stack and timer ticks that a run took. */
#include "model.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* The board's first timer, which counts down. */
#define TIMER ((volatile uint32_t *)0x40000000)
enum {
    TIMER_CONTROL,
    TIMER_VALUE,
    TIMER_RELOAD,
    TIMER_WRAPPED
};
#define TIMER_ON 9U /* and noting when it wraps */

#define CONFIGURATION (*(volatile uint32_t *)0xE000ED14)
#define TRAP_UNALIGNED 8U

#define LOOP_INSTRUCTIONS 1000000

#define PAINT 0xC5A3E187U
#define PAINTED_WORDS 6144

static void start_timer(void)
{
    TIMER[TIMER_RELOAD] = UINT32_MAX;
    TIMER[TIMER_VALUE] = UINT32_MAX;
    TIMER[TIMER_WRAPPED] = 1;
    TIMER[TIMER_CONTROL] = TIMER_ON;
}

/* UINT32_MAX if there were too many to count. */
static uint32_t read_ticks(void)
{
    uint32_t ticks = UINT32_MAX - TIMER[TIMER_VALUE];
    return TIMER[TIMER_WRAPPED] ? UINT32_MAX : ticks;
}

static uint32_t time_known_loop(void)
{
    uint32_t turns = LOOP_INSTRUCTIONS / 2;
    start_timer();
    __asm__ volatile(".syntax unified\n1:\tsubs %0, #1\n\tbne 1b" : "+l"(turns) : : "cc", "memory");
    return read_ticks();
}

static uint32_t most_ticks, most_stack_bytes;

__attribute__((noinline)) static int measure_run(void)
{
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    volatile uint32_t *deepest = top - PAINTED_WORDS;
    for (volatile uint32_t *word = deepest; word < top; word++)
        *word = PAINT;

    start_timer();
    int status = model_run();
    uint32_t ticks = read_ticks();

    most_ticks = ticks > most_ticks ? ticks : most_ticks;
    while (deepest < top && *deepest == PAINT)
        deepest++;
    uint32_t stack_bytes = (uint32_t)(top - deepest) * sizeof *top;
    most_stack_bytes = stack_bytes > most_stack_bytes ? stack_bytes : most_stack_bytes;
    return status;
}

static int read_sample(FILE *file)
{
    for (size_t i = 0; i < MODEL_INPUT_COUNT; i++)
        if (fread(model_input(i), 1, model_input_bytes(i), file) != model_input_bytes(i))
            return 0;
    return 1;
}

int main(void)
{
#ifndef __ARM_FEATURE_UNALIGNED /* the board's own core would allow what a Cortex-M0 does not */
    CONFIGURATION |= TRAP_UNALIGNED;
#endif
    FILE *inputs = fopen("inputs.bin", "rb"), *outputs = fopen("outputs.bin", "wb");
    if (!inputs || !outputs)
        exit(EXIT_FAILURE);
    while (read_sample(inputs)) {
        if (measure_run() != 0) {
            fprintf(stderr, "%s\n", model_error());
            exit(EXIT_FAILURE);
        }
        for (size_t i = 0; i < MODEL_OUTPUT_COUNT; i++)
            fwrite(model_output(i), 1, model_output_bytes(i), outputs);
    }
    printf("{\"arena_bytes\": %lu, \"weight_bytes\": %lu, \"stack_bytes\": %lu, \"ticks\": %lu, \"loop_ticks\": %lu}\n",
           (unsigned long)MODEL_ARENA_BYTES, (unsigned long)MODEL_WEIGHT_BYTES, (unsigned long)most_stack_bytes,
           (unsigned long)most_ticks, (unsigned long)time_known_loop());
    fclose(inputs);
    return fclose(outputs) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
