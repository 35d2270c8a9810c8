#include "compiler/report/vision/instances.h"

#include "compiler/base/element.h"
#include "compiler/base/error.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct prototypes {
    const tenon_port *port;
    const void *data;
    size_t count, width, height;
    size_t cell_step, channel_step;
    float *logits; /* of one box, for the cells that it covers */
} prototypes;

/* --decode puts the weights just after the boxes. */
static bool find_prototypes(const tenon_instance *instance, const tenon_model *model, size_t boxes_output,
                            void *const *outputs, prototypes *p)
{
    const tenon_port *weights = tenon_model_output(model, boxes_output + 1);
    if (!weights || weights->dtype != TENON_FLOAT32 || weights->rank != 3 || weights->bounded_axes > 1 ||
        weights->dims[0] < 1 || weights->dims[1] != tenon_model_output(model, boxes_output)->dims[1])
        return false;
    for (size_t i = 0; (p->port = tenon_model_output(model, i)); i++) {
        int64_t dims[TENON_MAX_RANK], count = weights->dims[2];
        if (!tenon_output_shape(instance, model, i, dims) || p->port->rank != 4 ||
            (dims[1] != count && dims[3] != count))
            continue;
        bool first = dims[1] == count;
        *p = (prototypes){p->port, outputs[i], (size_t)count, (size_t)dims[2 + first],
                          .height = (size_t)dims[1 + first]};
        p->cell_step = first ? 1 : p->count;
        p->channel_step = first ? p->width * p->height : 1;
        return true;
    }
    return false;
}

static float logit_at(const prototypes *p, const float *weights, size_t x, size_t y)
{
    float *logit = &p->logits[y * p->width + x];
    if (!isnan(*logit))
        return *logit;
    double sum = 0;
    for (size_t c = 0; c < p->count; c++)
        sum += weights[c] * tn_port_value(p->port, p->data, (y * p->width + x) * p->cell_step + c * p->channel_step);
    return *logit = (float)sum;
}

/* Bilinear, between the centres of the cells. */
static bool covers(const prototypes *p, const float *weights, const tn_mask *mask, size_t x, size_t y)
{
    double across = fmax(((double)x + 0.5) * (double)p->width / (double)mask->width - 0.5, 0);
    double down = fmax(((double)y + 0.5) * (double)p->height / (double)mask->height - 0.5, 0), logit = 0;
    size_t left = (size_t)across, top = (size_t)down;
    for (size_t j = 0; j < 2; j++)
        for (size_t i = 0; i < 2; i++)
            logit += (1 - fabs(across - (double)(left + i))) * (1 - fabs(down - (double)(top + j))) *
                     logit_at(p, weights, left + (i && left + 1 < p->width), top + (j && top + 1 < p->height));
    return logit > 0;
}

static size_t first_pixel_from(float edge, size_t side)
{
    return (size_t)fmin(fmax(ceilf(edge), 0), (double)side);
}

static void add_box(const prototypes *p, const float *row, const float *weights, tn_mask *mask)
{
    for (size_t i = 0; i < p->width * p->height; i++)
        p->logits[i] = NAN;
    for (size_t y = first_pixel_from(row[1], mask->height); y < first_pixel_from(row[3], mask->height); y++)
        for (size_t x = first_pixel_from(row[0], mask->width); x < first_pixel_from(row[2], mask->width); x++)
            if (mask->classes[y * mask->width + x] == TN_NO_CLASS && covers(p, weights, mask, x, y))
                mask->classes[y * mask->width + x] = (uint8_t)fmod(fmax(row[5], 0), TN_NO_CLASS);
}

tenon_status tn_make_instance_mask(const tenon_instance *instance, const tenon_model *model, size_t boxes_output,
                                   const tenon_port *image, void *const *outputs, tn_mask *mask, tenon_error *error)
{
    prototypes p;
    if (!find_prototypes(instance, model, boxes_output, outputs, &p))
        return TENON_OK;
    const int64_t *sides = image->dims + tn_image_row_axis(image);
    *mask = (tn_mask){malloc((size_t)(sides[0] * sides[1])), (size_t)sides[1], (size_t)sides[0], 1, 1};
    p.logits = malloc(p.width * p.height * sizeof *p.logits);
    if (!mask->classes || !p.logits) {
        free(p.logits);
        free(mask->classes);
        return tn_out_of_memory(error);
    }
    memset(mask->classes, TN_NO_CLASS, mask->width * mask->height);
    const tenon_port *boxes = tenon_model_output(model, boxes_output);
    const float *row = outputs[boxes_output], *weights = outputs[boxes_output + 1];
    for (int64_t i = 0; boxes->bytes && i < boxes->dims[1] && row[4] > 0;
         i++, row += boxes->dims[2], weights += p.count)
        add_box(&p, row, weights, mask);
    free(p.logits);
    return TENON_OK;
}
