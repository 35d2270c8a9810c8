/* From reset to main. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define FPU_ON (0xFU << 20)

extern char data_start[], data_end[], data_image[], bss_start[], bss_end[], stack_top[]; /* in mps2.ld */
void initialise_monitor_handles(void); /* opens the C library's console */
int main(void);
void reset(void);

void reset(void)
{
#ifdef __ARM_FP
    COPROCESSOR_ACCESS |= FPU_ON;
    __asm__ volatile("dsb\n\tisb" : : : "memory");
#endif
    memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
    initialise_monitor_handles();
    int status = main();
    fflush(NULL);
    _Exit(status);
}

static void fault(void)
{
    fputs("the processor faulted\n", stderr);
    _Exit(EXIT_FAILURE);
}

/* The other faults are off after a reset, and so become hard faults. */
__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};
