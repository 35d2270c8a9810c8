/* Prints the boxes that a detector finds in each frame of a V4L2 camera. In place of a camera, it reads raw frames from
 * a file, or from a pipe as /dev/stdin. The bundle comes from `tenon compile --decode`.
 *
 *   camera BUNDLE /dev/video0 yuyv 640 480
 */
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <tenon/image.h>
#include <unistd.h>

#define BUFFERS 4

typedef struct source {
    int file;
    bool is_camera;
    tenon_planes planes;
    uint32_t width, height;
    size_t frame_bytes;
    uint8_t *buffers[BUFFERS];
    struct v4l2_buffer in_use;
} source;

static tenon_error error;

static void require(bool condition, const char *message)
{
    if (!condition) {
        (void)fprintf(stderr, "camera: %s\n", message);
        exit(1);
    }
}

static void check(tenon_status status)
{
    require(status == TENON_OK, error.message);
}

/* The driver has the last word on the size, the stride and the colours. */
static void choose_format(source *s)
{
    uint32_t wanted = s->planes.format == TENON_PIXELS_NV12 ? V4L2_PIX_FMT_NV12 : V4L2_PIX_FMT_YUYV;
    struct v4l2_format format = {.type = V4L2_BUF_TYPE_VIDEO_CAPTURE};
    struct v4l2_pix_format *pix = &format.fmt.pix;
    *pix = (struct v4l2_pix_format){
        .width = s->width, .height = s->height, .pixelformat = wanted, .priv = V4L2_PIX_FMT_PRIV_MAGIC};
    require(ioctl(s->file, VIDIOC_S_FMT, &format) == 0 && pix->pixelformat == wanted,
            "the camera is busy, or does not give that format");
    uint32_t matrix = pix->ycbcr_enc ? pix->ycbcr_enc : V4L2_MAP_YCBCR_ENC_DEFAULT(pix->colorspace);
    require(matrix == V4L2_YCBCR_ENC_601 || matrix == V4L2_YCBCR_ENC_709, "the camera uses neither BT.601 nor BT.709");
    s->planes.matrix = matrix == V4L2_YCBCR_ENC_709 ? TENON_MATRIX_BT709 : TENON_MATRIX_BT601;
    s->planes.full_range =
        pix->quantization ? pix->quantization == V4L2_QUANTIZATION_FULL_RANGE : pix->colorspace == V4L2_COLORSPACE_JPEG;
    s->planes.strides[0] = pix->bytesperline;
    s->width = pix->width;
    s->height = pix->height;
}

static void start_camera(source *s)
{
    struct v4l2_requestbuffers request = {
        .count = BUFFERS, .type = V4L2_BUF_TYPE_VIDEO_CAPTURE, .memory = V4L2_MEMORY_MMAP};
    require(ioctl(s->file, VIDIOC_REQBUFS, &request) == 0, "the camera has no buffers to share");
    for (uint32_t i = 0; i < request.count && i < BUFFERS; i++) {
        struct v4l2_buffer buffer = {.index = i, .type = request.type, .memory = request.memory};
        require(ioctl(s->file, VIDIOC_QUERYBUF, &buffer) == 0, "cannot find a buffer");
        s->buffers[i] = mmap(NULL, buffer.length, PROT_READ, MAP_SHARED, s->file, buffer.m.offset);
        require(s->buffers[i] != MAP_FAILED && ioctl(s->file, VIDIOC_QBUF, &buffer) == 0, "cannot map a buffer");
    }
    require(ioctl(s->file, VIDIOC_STREAMON, &request.type) == 0, "cannot start the camera");
}

static void open_source(source *s, const char *path)
{
    struct v4l2_capability capability;
    s->file = open(path, O_RDONLY);
    require(s->file >= 0, "cannot open the camera or the file");
    s->is_camera = ioctl(s->file, VIDIOC_QUERYCAP, &capability) == 0;
    if (s->is_camera) {
        choose_format(s);
        start_camera(s);
    } else {
        s->frame_bytes = (size_t)s->width * s->height * (s->planes.format == TENON_PIXELS_NV12 ? 3 : 4) / 2;
        require((s->buffers[0] = malloc(s->frame_bytes)) != NULL, "there is no memory for such a frame");
    }
}

/* Returns NULL at the end of a file. */
static const uint8_t *next_frame(source *s)
{
    if (s->is_camera) {
        do {
            require(!s->in_use.type || ioctl(s->file, VIDIOC_QBUF, &s->in_use) == 0, "cannot give a buffer back");
            s->in_use = (struct v4l2_buffer){.type = V4L2_BUF_TYPE_VIDEO_CAPTURE, .memory = V4L2_MEMORY_MMAP};
            require(ioctl(s->file, VIDIOC_DQBUF, &s->in_use) == 0, "the camera has stopped");
        } while (s->in_use.flags & V4L2_BUF_FLAG_ERROR);
        return s->buffers[s->in_use.index];
    }
    for (size_t filled = 0; filled < s->frame_bytes;) {
        ssize_t count = read(s->file, s->buffers[0] + filled, s->frame_bytes - filled);
        if (count == 0 && filled == 0)
            return NULL;
        require(count > 0, "cannot read a whole frame; check the format and the size");
        filled += (size_t)count;
    }
    return s->buffers[0];
}

static void print_boxes(tenon_instance *instance, const tenon_model *model, const tenon_placement *placement,
                        size_t frame)
{
    int64_t dims[TENON_MAX_RANK];
    tenon_output_shape(instance, model, 0, dims);
    const float *row = tenon_output_data(instance, model, 0);
    for (int64_t i = 0; i < dims[1] && row[4] > 0; i++, row += 6) {
        float box[4];
        tenon_box_to_frame(placement, row, box);
        const char *name = tenon_class_name(model, 0, (size_t)row[5]);
        printf("frame %zu: %.0f %.0f %.0f %.0f, score %.2f, ", frame, box[0], box[1], box[2], box[3], row[4]);
        if (name)
            puts(name);
        else
            printf("%.0f\n", row[5]);
    }
    (void)fflush(stdout);
}

static void watch(source *s, tenon_instance *instance, const tenon_model *model)
{
    /* All of this depends only on the frames' size and format. */
    const tenon_port *port = tenon_model_input(model, 0);
    const tenon_image image = tenon_image_of_planes(&s->planes, s->width, s->height);
    int64_t dims[TENON_MAX_RANK];
    tenon_placement placement;
    check(tenon_image_shape(&image, port, dims, &error));
    check(tenon_set_input_shape(instance, model, 0, dims, &error));
    check(tenon_image_placement(&image, port, &placement, &error));
    size_t scratch_bytes = tenon_image_scratch_bytes(&image, port);
    void *scratch = malloc(scratch_bytes);

    for (size_t frame = 0; (s->planes.starts[0] = next_frame(s)); frame++) {
        check(tenon_image_to_input(&image, port, tenon_input_data(instance, model, 0), scratch, scratch_bytes, &error));
        check(tenon_run(instance, model, NULL, NULL, &error));
        print_boxes(instance, model, &placement, frame);
    }
    free(scratch);
}

int main(int argc, char **argv)
{
    require(argc == 6 && (!strcmp(argv[3], "yuyv") || !strcmp(argv[3], "nv12")),
            "usage: camera BUNDLE CAMERA|FILE yuyv|nv12 WIDTH HEIGHT");
    tenon_bundle *bundle;
    tenon_instance *instance;
    tenon_instance_options options = {.struct_size = sizeof options, .threads = tenon_default_threads()};
    check(tenon_bundle_open_file(argv[1], NULL, &bundle, &error));
    check(tenon_instance_create(bundle, &options, &instance, &error));
    const tenon_model *model = tenon_bundle_model(bundle, 0);
    const tenon_port *output = tenon_model_output(model, 0);
    require(tenon_model_describe(model)->input_count == 1 && output && output->holds_boxes,
            "the model must take one image and give boxes; compile it with --decode");

    source s = {.planes = {.struct_size = sizeof s.planes,
                           .format = strcmp(argv[3], "nv12") ? TENON_PIXELS_YUYV : TENON_PIXELS_NV12},
                .width = (uint32_t)strtoul(argv[4], NULL, 10),
                .height = (uint32_t)strtoul(argv[5], NULL, 10)};
    open_source(&s, argv[2]);
    watch(&s, instance, model);
    free(s.buffers[0]); /* only a file ends */
    tenon_instance_destroy(instance);
    tenon_bundle_close(bundle);
    return 0;
}
