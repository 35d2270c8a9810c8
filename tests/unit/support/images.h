/* Inputs that take images. */
#ifndef TN_TESTS_SUPPORT_IMAGES_H
#define TN_TESTS_SUPPORT_IMAGES_H

#include "tenon/image.h"

/* Passes the pixels through. */
tenon_preprocess plain_steps(uint32_t color);

tenon_port byte_port(const tenon_preprocess *steps, int64_t width, int64_t height);

/* Makes the input on every instruction set that the CPU has, and checks that they agree. */
void apply_steps(const tenon_image *image, const tenon_port *port, void *result);

#endif
