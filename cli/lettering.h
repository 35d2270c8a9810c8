/* Turns text into pixels, with the system's fonts. Each character comes from the first sans-serif font that has it. */
#ifndef CLI_LETTERING_H
#define CLI_LETTERING_H

#include <stdint.h>

typedef struct lettering lettering;

lettering *open_lettering(void); /* NULL if there is no font */
void close_lettering(lettering *l);

/* x and y count from the start of the baseline, with y downwards. */
typedef void ink_callback(void *user, long x, long y, uint8_t coverage);

/* Returns the width of the UTF-8 text at this many pixels to the em. Without `ink`, it only measures. */
long write_text(lettering *l, const char *text, int height, ink_callback *ink, void *user);

#endif
