#include "compiler/report/vision/palette.h"

#include <math.h>

/* Steps of this part of a turn never return to a hue, and keep all the hues so far well apart. */
#define GOLDEN_TURN 0.38196601125

tn_color tn_class_color(size_t class_number)
{
    static const double least[] = {60, 130, 80}, most[] = {255, 255, 205};
    double hue = 6 * fmod((double)class_number * GOLDEN_TURN + 0.08, 1);
    size_t shade = class_number % 3; /* hues come close again after 5, 8 and 13 steps, none a multiple of 3 */
    tn_color color;
    for (int c = 0; c < 3; c++) {
        double from_primary = fabs(fmod(hue - 2 * c + 9, 6) - 3);
        double share = fmin(fmax(2 - from_primary, 0), 1);
        color.rgb[c] = (uint8_t)lround(least[shade] + share * (most[shade] - least[shade]));
    }
    return color;
}
