#include "compiler/data/preprocess.h"

#include "compiler/base/text.h"
#include "compiler/data/npy.h"
#include "compiler/data/port_shape.h"

#include <math.h>
#include <string.h>

/* (pixel - mean) / std, in RGB order. */
typedef struct method {
    const char *name, *alias;
    float mean[3], std[3];
    bool bgr;
} method;

static const method methods[] = {
    {"kneron", NULL, {128, 128, 128}, {256, 256, 256}, false},
    {"tensorflow", "tf", {127.5f, 127.5f, 127.5f}, {127.5f, 127.5f, 127.5f}, false},
    {"yolo", NULL, {0, 0, 0}, {255, 255, 255}, false},
    /* 255 times (0.485, 0.456, 0.406) and (0.229, 0.224, 0.225) */
    {"pytorch", "torch", {123.675f, 116.28f, 103.53f}, {58.395f, 57.12f, 57.375f}, false},
    {"caffe", NULL, {123.68f, 116.779f, 103.939f}, {1, 1, 1}, true},
};

static const struct {
    const char *name;
    int color;
} colors[] = {{"rgb", TENON_COLOR_RGB},
              {"bgr", TENON_COLOR_BGR},
              {"grey", TENON_COLOR_GREY},
              {"gray", TENON_COLOR_GREY},
              {"l", TENON_COLOR_GREY}};

enum {
    ANY_COLOR = -1
};

static tenon_status find_method(const char *name, method *found, tenon_error *error)
{
    for (const method *known = methods; known < methods + TN_COUNT(methods); known++) {
        if (tn_same_word(name, known->name) || (known->alias && tn_same_word(name, known->alias))) {
            *found = *known;
            return TENON_OK;
        }
    }
    return tn_fail(error, TENON_BAD_MODEL,
                   "'%s' is not a preprocessing method; use kneron, tensorflow, yolo, pytorch or caffe, or give "
                   "--mean and --std",
                   name);
}

static tenon_status choose_method(const tn_preprocess_request *request, method *chosen, tenon_error *error)
{
    if (request->method && (request->mean || request->std))
        return tn_fail(error, TENON_BAD_MODEL, "give either --preprocess, or --mean and --std, but not both");
    if (request->method)
        return find_method(request->method, chosen, error);
    *chosen = (method){.name = "--mean or --std"};
    for (int c = 0; c < 3; c++) {
        chosen->mean[c] = request->mean ? request->mean[c] : 0;
        chosen->std[c] = request->std ? request->std[c] : 1;
        if (!isfinite(chosen->mean[c]) || !isfinite(chosen->std[c]) || chosen->std[c] == 0)
            return tn_fail(error, TENON_BAD_MODEL, "--mean and --std must be finite, and --std must not be 0");
    }
    return TENON_OK;
}

static tenon_status find_color(const char *name, int *color, tenon_error *error)
{
    *color = ANY_COLOR;
    for (size_t i = 0; name && i < TN_COUNT(colors); i++)
        if (tn_same_word(name, colors[i].name))
            *color = colors[i].color;
    if (name && *color == ANY_COLOR)
        return tn_fail(error, TENON_BAD_MODEL, "'%s' is not a colour order; use rgb, bgr or grey", name);
    return TENON_OK;
}

static bool fits_color(const tenon_port *port, uint32_t axis, int color)
{
    int64_t channels = tn_axis_is_open(port, axis) ? 0 : port->dims[axis];
    return (channels == 1 && (color == ANY_COLOR || color == TENON_COLOR_GREY)) ||
           (channels == 3 && color != TENON_COLOR_GREY);
}

static tenon_status find_channel_axis(const tenon_port *port, tn_image_layout layout, int color, uint32_t *axis,
                                      tenon_error *error)
{
    tn_sizes_text shape = tn_port_sizes(port, ", ");
    if (port->rank != 3 && (port->rank != 4 || !tn_axis_takes(port, 0, 1)))
        return tn_fail(error, TENON_BAD_MODEL,
                       "its shape is (%s), but an image needs channels, height and width, with a batch of 1 or none",
                       shape.text);
    bool first = layout != TN_IMAGE_CHANNELS_LAST && fits_color(port, port->rank - 3, color);
    bool last = layout != TN_IMAGE_CHANNELS_FIRST && fits_color(port, port->rank - 1, color);
    if (first && last)
        return tn_fail(error, TENON_BAD_MODEL,
                       "the channels of shape (%s) could be first or last; say which with --image-layout nchw or nhwc",
                       shape.text);
    if (first || last) {
        *axis = port->rank - (first ? 3 : 1);
        return TENON_OK;
    }
    static const char *const places[] = {"first or last", "first", "last"};
    const char *wanted = color == TENON_COLOR_GREY ? "a grey image has 1 channel" : "a colour image has 3 channels";
    return tn_fail(error, TENON_BAD_MODEL, "its shape is (%s), but %s, placed %s", shape.text,
                   color == ANY_COLOR ? "an image has 1 or 3 channels" : wanted, places[layout]);
}

static tenon_status settle_color(const method *chosen, int64_t channels, int *color, tenon_error *error)
{
    if (channels == 1) {
        *color = TENON_COLOR_GREY;
        for (int c = 1; c < 3; c++)
            if (chosen->mean[c] != chosen->mean[0] || chosen->std[c] != chosen->std[0])
                return tn_fail(error, TENON_BAD_MODEL,
                               "it has one channel, but %s has different numbers for red, green and blue; give one "
                               "--mean and one --std",
                               chosen->name);
    } else if (*color == ANY_COLOR) {
        *color = chosen->bgr ? TENON_COLOR_BGR : TENON_COLOR_RGB;
    } else if (chosen->bgr && *color != TENON_COLOR_BGR) {
        return tn_fail(error, TENON_BAD_MODEL, "%s always gives BGR; leave out --color, or use --mean", chosen->name);
    }
    return TENON_OK;
}

/* Without a scale, an integer input would round or clip most of a normalised picture away. */
static tenon_status check_type(const tenon_port *port, const method *chosen, tenon_error *error)
{
    char kind = tn_npy_kind(port->dtype);
    if (kind == 'b')
        return tn_fail(error, TENON_BAD_MODEL, "it is bool, which cannot hold an image");
    if (kind == 'f' || port->scale != 0)
        return TENON_OK;
    double span = ldexp(1, 8 * (int)tenon_dtype_size(port->dtype)), lowest = kind == 'i' ? -span / 2 : 0;
    for (int c = 0; c < 3; c++) {
        double black = -(double)chosen->mean[c] / chosen->std[c], white = black + 255.0 / chosen->std[c];
        if (fabsf(chosen->std[c]) > 1 || fmin(black, white) < lowest - 0.5 || fmax(black, white) > lowest + span - 0.5)
            return tn_fail(error, TENON_BAD_MODEL,
                           "it is %s with no scale, and cannot hold 256 levels from %g to %g; for plain pixels give "
                           "--mean %d --std 1",
                           tenon_dtype_name(port->dtype), black + 0.0, white, port->dtype == TENON_INT8 ? 128 : 0);
    }
    return TENON_OK;
}

bool tn_has_geometry(const tn_preprocess_request *r)
{
    return r->color || r->layout != TN_IMAGE_LAYOUT_FROM_SHAPE || r->fit != TENON_FIT_STRETCH || r->quarter_turns ||
           r->crop_x || r->crop_y || r->crop_width || r->crop_height || r->has_filter || r->pad_color;
}

bool tn_keeps_pixels(const tn_preprocess_request *r)
{
    return !r->method && (!r->mean || r->mean[0] == 0) && (!r->std || r->std[0] == 1);
}

bool tn_amends_stored(const tn_preprocess_request *r, bool is_detector)
{
    return tn_has_scaling(r) ? is_detector : tn_has_geometry(r) || r->has_fit || r->has_rotation || r->has_crop;
}

tn_preprocess_request tn_amend_preprocess(tn_preprocess_request r, const tenon_preprocess *stored, float numbers[3][3])
{
    for (int c = 0; c < 3; c++) {
        int source = stored->color == TENON_COLOR_BGR ? 2 - c : stored->color == TENON_COLOR_RGB ? c : 0;
        numbers[0][c] = stored->mean[source];
        numbers[1][c] = stored->std[source];
        numbers[2][c] = stored->pad_color[source];
    }
    if (!r.color && stored->color == TENON_COLOR_BGR && tn_keeps_pixels(&r))
        r.color = "bgr";
    if (!tn_has_scaling(&r)) {
        r.mean = numbers[0];
        r.std = numbers[1];
    }
    if (r.layout == TN_IMAGE_LAYOUT_FROM_SHAPE)
        r.layout = stored->channels_first ? TN_IMAGE_CHANNELS_FIRST : TN_IMAGE_CHANNELS_LAST;
    if (!r.has_fit) {
        r.fit = stored->fit;
        r.shorter_side = stored->shorter_side;
    }
    if (!r.pad_color && tn_pads(&r))
        r.pad_color = numbers[2];
    r.filter = r.has_filter ? r.filter : stored->filter;
    r.quarter_turns = r.has_rotation ? r.quarter_turns : stored->quarter_turns;
    if (!r.has_crop) {
        r.crop_x = stored->crop_x;
        r.crop_y = stored->crop_y;
        r.crop_width = stored->crop_width;
        r.crop_height = stored->crop_height;
    }
    return r;
}

static tenon_status check_geometry(const tn_preprocess_request *request, tenon_error *error)
{
    if (request->fit > TENON_FIT_CROP_CENTER || request->quarter_turns > 3 || request->layout > TN_IMAGE_CHANNELS_LAST)
        return tn_fail(error, TENON_BAD_ARGUMENT, "the fit, the rotation or the layout is out of range");
    bool crops = request->crop_x || request->crop_y || request->crop_width || request->crop_height;
    if (crops && (!request->crop_width || !request->crop_height))
        return tn_fail(error, TENON_BAD_MODEL, "the crop is empty: its size is %ux%u", request->crop_width,
                       request->crop_height);
    if (request->shorter_side && request->fit != TENON_FIT_CROP_CENTER)
        return tn_fail(error, TENON_BAD_MODEL, "--shorter-side crops the image, so leave out --pad-mode");
    if (request->pad_color && !tn_pads(request))
        return tn_fail(error, TENON_BAD_MODEL, "--pad-color needs --keep-aspect-ratio, or --pad-mode center");
    return TENON_OK;
}

static tenon_status resolve(const tn_preprocess_request *request, const tenon_port *port, tenon_preprocess *preprocess,
                            tenon_error *error)
{
    method chosen;
    int color = ANY_COLOR;
    uint32_t axis = 0;
    TN_TRY(check_geometry(request, error));
    TN_TRY(choose_method(request, &chosen, error));
    TN_TRY(find_color(request->color, &color, error));
    TN_TRY(find_channel_axis(port, request->layout, color, &axis, error));
    TN_TRY(settle_color(&chosen, port->dims[axis], &color, error));
    TN_TRY(check_type(port, &chosen, error));
    const float *pad = request->pad_color ? request->pad_color : (const float[3]){0};
    if (color == TENON_COLOR_GREY && (pad[1] != pad[0] || pad[2] != pad[0]))
        return tn_fail(error, TENON_BAD_MODEL, "it has one channel, so give --pad-color one number");

    *preprocess = (tenon_preprocess){.struct_size = sizeof *preprocess,
                                     .channels_first = axis != port->rank - 1,
                                     .color = (uint32_t)color,
                                     .fit = request->fit,
                                     .quarter_turns = request->quarter_turns,
                                     .crop_x = request->crop_x,
                                     .crop_y = request->crop_y,
                                     .crop_width = request->crop_width,
                                     .crop_height = request->crop_height,
                                     .filter = request->filter,
                                     .shorter_side = request->shorter_side};
    for (int c = 0; c < 3; c++) {
        int source = color == TENON_COLOR_BGR ? 2 - c : c;
        preprocess->mean[c] = chosen.mean[source];
        preprocess->std[c] = chosen.std[source];
        preprocess->pad_color[c] = (uint8_t)pad[source];
    }
    return TENON_OK;
}

tenon_status tn_resolve_preprocess(const tn_preprocess_request *request, const tenon_port *port,
                                   tenon_preprocess *preprocess, tenon_error *error)
{
    tenon_status status = resolve(request, port, preprocess, error);
    if (status != TENON_OK)
        tn_prefix_error(error, "cannot preprocess images for input '%s': ", port->name);
    return status;
}
