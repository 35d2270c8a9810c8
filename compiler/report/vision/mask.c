#include "compiler/report/vision/mask.h"

#include "compiler/base/element.h"

enum {
    MOST_IMAGE_CHANNELS = 4,
    LARGEST_STRIDE = 16,
    FEATURE_CHANNELS = 32
};

#define PROBABILITY_SLACK 0.01 /* for quantised ones */
#define NORMALISED_PIXEL 3.0   /* ImageNet's mean and deviation give at most 2.7 */
#define LARGEST_LOGIT 100.0    /* more is a picture's 0 to 255 */

/* ---- Shapes ---- */

/* Layers round a size either way when they halve it. */
static bool is_divided(int64_t size, int64_t whole, int64_t stride)
{
    return size > 1 && (size == whole / stride || size == (whole + stride - 1) / stride);
}

/* 0 unless these two sizes are the image's, divided by one stride. */
static int64_t stride_of(const int64_t *sizes, const int64_t *image_sizes)
{
    for (int64_t stride = 1; stride <= LARGEST_STRIDE; stride *= 2)
        if (is_divided(sizes[0], image_sizes[0], stride) && is_divided(sizes[1], image_sizes[1], stride))
            return stride;
    return 0;
}

static bool has_channels_first(const tenon_port *image)
{
    int64_t last = image->dims[image->rank - 1];
    return image->preprocess ? image->preprocess->channels_first : last != 1 && last != 3;
}

uint32_t tn_image_row_axis(const tenon_port *image)
{
    return image->rank - (has_channels_first(image) ? 2 : 3);
}

static bool may_be_one(const tenon_port *port, uint32_t axis)
{
    return port->dims[axis] == 1 || (port->bounded_axes >> axis & 1 && port->least_dims[axis] <= 1);
}

static bool try_layout(tn_segmenter *s, const tenon_port *image, bool channels_first)
{
    const tenon_port *port = s->port;
    if (port->rank == 2 && !channels_first)
        return false;
    s->channels_first = channels_first;
    s->row_axis = port->rank - (channels_first ? 2 : 3);
    bool has_channels = !channels_first || port->rank == 4 || (port->rank == 3 && !may_be_one(port, 0));
    s->channels = has_channels ? port->dims[port->rank - (channels_first ? 3 : 1)] : 1;
    int64_t stride = stride_of(port->dims + s->row_axis, image->dims + s->image_row_axis);
    s->shaped_like_image = s->channels == 3 && stride == 1;
    s->shaped_like_features = s->channels % FEATURE_CHANNELS == 0 && stride > 1;
    return stride && s->channels >= 1 && s->channels <= TN_NO_CLASS;
}

bool tn_start_segmenter(tn_segmenter *segmenter, const tenon_port *output, const tenon_port *image)
{
    *segmenter = (tn_segmenter){.port = output, .low = INFINITY, .high = -INFINITY};
    if (image->rank < 3 || image->rank > 4 || output->rank < 2 || output->rank > 4 || output->holds_boxes ||
        (output->rank == 4 && !may_be_one(output, 0)))
        return false;
    bool usual = has_channels_first(image);
    segmenter->image_row_axis = tn_image_row_axis(image);
    return image->dims[image->rank - (usual ? 3 : 1)] <= MOST_IMAGE_CHANNELS &&
           (try_layout(segmenter, image, usual) || try_layout(segmenter, image, !usual));
}

bool tn_find_segmenter(tn_segmenter *segmenter, const tenon_model *model, const tenon_port *image)
{
    bool found = false;
    for (size_t i = 0; i < tenon_model_describe(model)->output_count; i++) {
        const tenon_port *output = tenon_model_output(model, i);
        tn_segmenter candidate;
        bool is_map = tn_start_segmenter(&candidate, output, image) && !candidate.shaped_like_features;
        if (output->holds_boxes || (is_map && found && tn_mask_bytes(&candidate) != tn_mask_bytes(segmenter)))
            return false;
        if (is_map && !found) {
            *segmenter = candidate;
            segmenter->output = i;
            found = true;
        }
    }
    return found;
}

size_t tn_mask_bytes(const tn_segmenter *segmenter)
{
    const int64_t *sizes = segmenter->port->dims + segmenter->row_axis;
    return (size_t)(sizes[0] * sizes[1]);
}

/* ---- Values ---- */

static double score_of(const tn_segmenter *s, const tn_mask *mask, size_t cell, size_t channel)
{
    return tn_port_value(s->port, s->scores,
                         s->channels_first ? channel * mask->width * mask->height + cell
                                           : cell * (size_t)s->channels + channel);
}

static void count_value(tn_segmenter *s, double value)
{
    s->values++;
    s->small += value >= -PROBABILITY_SLACK && value <= 1;
    s->low = value < s->low ? value : s->low;
    s->high = value > s->high ? value : s->high;
}

static bool has_probabilities(const tn_segmenter *s)
{
    return s->low >= -PROBABILITY_SLACK && s->high <= 1 + PROBABILITY_SLACK;
}

static bool has_class_numbers(const tn_segmenter *s)
{
    return !s->has_fractions && s->low >= 0 && s->high < TN_NO_CLASS;
}

static double threshold_of(const tn_segmenter *s)
{
    return has_probabilities(s->leader ? s->leader : s) ? 0.5 : 0;
}

static void read_one_channel(tn_segmenter *s, tn_mask *mask)
{
    size_t pixels = mask->width * mask->height;
    for (size_t i = 0; i < pixels; i++) {
        double value = score_of(s, mask, i, 0);
        count_value(s, value);
        s->has_fractions |= value != floor(value);
        s->undecided += value > 0.2 && value < 0.8;
    }
    bool numbers = has_class_numbers(s->leader ? s->leader : s);
    double threshold = threshold_of(s);
    for (size_t i = 0; i < pixels; i++) {
        double value = score_of(s, mask, i, 0);
        mask->classes[i] = numbers ? (uint8_t)fmin(fmax(round(value), 0), TN_NO_CLASS - 1) : value > threshold;
    }
    if (numbers)
        s->scores = NULL;
}

static void read_scores(tn_segmenter *s, tn_mask *mask)
{
    size_t channels = (size_t)s->channels;
    double slack = PROBABILITY_SLACK + s->port->scale * (double)channels / 2;
    for (size_t i = 0; i < mask->width * mask->height; i++) {
        double best = -INFINITY, sum = 0;
        mask->classes[i] = 0;
        for (size_t c = 0; c < channels; c++) {
            double value = score_of(s, mask, i, c);
            count_value(s, value);
            sum += value;
            if (value > best) {
                best = value;
                mask->classes[i] = (uint8_t)c;
            }
        }
        s->has_other_sums |= fabs(sum - 1) > slack;
    }
}

void tn_make_mask(tn_segmenter *segmenter, const int64_t *image_dims, const int64_t *dims, const void *data,
                  tn_mask *mask)
{
    mask->height = (size_t)dims[segmenter->row_axis];
    mask->width = (size_t)dims[segmenter->row_axis + 1];
    mask->down = (double)mask->height / (double)image_dims[segmenter->image_row_axis];
    mask->across = (double)mask->width / (double)image_dims[segmenter->image_row_axis + 1];
    segmenter->scores = data;
    (segmenter->channels == 1 ? read_one_channel : read_scores)(segmenter, mask);
}

bool tn_values_suit_masks(const tn_segmenter *s)
{
    if (s->channels == 1 && has_class_numbers(s))
        return true;
    if (has_probabilities(s))
        return s->channels == 1 ? s->undecided < s->values / 2 : !s->has_other_sums;
    double largest = fmax(s->high, -s->low);
    return s->low < -0.1 * largest && s->small < s->values * 3 / 4 &&
           (!s->shaped_like_image || (largest > NORMALISED_PIXEL && largest < LARGEST_LOGIT));
}

/* ---- Pixels ---- */

/* The place is counted from the centre of the first cell. */
static uint8_t class_between(const tn_segmenter *s, const tn_mask *mask, double column, double row)
{
    size_t left = (size_t)column, top = (size_t)row, first = top * mask->width + left;
    size_t right = left + 1 < mask->width, below = top + 1 < mask->height ? mask->width : 0;
    const uint8_t *near = mask->classes + first;
    if (near[right] == *near && near[below] == *near && near[below + right] == *near)
        return *near; /* what wins in four cells wins between them */
    double across = column - (double)left, down = row - (double)top, best = -INFINITY;
    uint8_t winner = 0;
    for (size_t c = 0; c < (size_t)s->channels; c++) {
        double upper = (1 - across) * score_of(s, mask, first, c) + across * score_of(s, mask, first + right, c);
        double lower =
            (1 - across) * score_of(s, mask, first + below, c) + across * score_of(s, mask, first + below + right, c);
        double score = (1 - down) * upper + down * lower;
        if (score > best) {
            best = score;
            winner = (uint8_t)c;
        }
    }
    return s->channels == 1 ? best > threshold_of(s) : winner;
}

/* The place of the pixel's centre, in cells from the mask's corner. False if it lies outside. */
static bool locate(const tn_mask *mask, const tenon_placement *placement, uint32_t x, uint32_t y, double *column,
                   double *row)
{
    /* The placement leads from the input to the frame, so solve its two equations. */
    const double *a = placement->x, *b = placement->y;
    double dx = x + 0.5 - a[2], dy = y + 0.5 - b[2], determinant = a[0] * b[1] - a[1] * b[0];
    *column = (dx * b[1] - dy * a[1]) / determinant * mask->across;
    *row = (dy * a[0] - dx * b[0]) / determinant * mask->down;
    return *column >= 0 && *column < (double)mask->width && *row >= 0 && *row < (double)mask->height;
}

uint8_t tn_class_at(const tn_mask *mask, const tenon_placement *placement, uint32_t x, uint32_t y)
{
    double column, row;
    return locate(mask, placement, x, y, &column, &row) ? mask->classes[(size_t)row * mask->width + (size_t)column]
                                                        : TN_NO_CLASS;
}

uint8_t tn_interpolated_class_at(const tn_segmenter *segmenter, const tn_mask *mask, const tenon_placement *placement,
                                 uint32_t x, uint32_t y)
{
    double column, row;
    return segmenter->scores && locate(mask, placement, x, y, &column, &row)
               ? class_between(segmenter, mask, fmax(column - 0.5, 0), fmax(row - 0.5, 0))
               : tn_class_at(mask, placement, x, y);
}
