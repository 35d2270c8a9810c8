/* The records of a bundle file. All are little-endian, free of padding, and used in place.
 *
 *   plain:   header | model records | each model's tables, steps and strings | weights
 *   packed:  header | envelope | a whole plain bundle, compressed, encrypted or both
 *
 * docs/bundle-format.md is the specification. These records are the same in formats 1 and 2.
 */
#ifndef TN_FORMAT_BUNDLE_H
#define TN_FORMAT_BUNDLE_H

#include "tenon/types.h"

#include <stdbool.h>

/* Marks a function that other files call, in a file that emitted C includes. Emitted C makes it static. */
#ifndef TN_INTERNAL
#define TN_INTERNAL extern
#endif

/* The high bit and the line feed show up a transfer in text mode. */
#define TN_BUNDLE_MAGIC "\x89TENON\r\n"
#define TN_BUNDLE_VERSION 2

/* Of buffers in memory and of weights in the file: a cache line, and the widest vector. */
#define TN_ALIGNMENT 64

#define TN_MAX_BUFFER_BYTES UINT32_MAX

/* Part of the file: an offset from its start, a multiple of 8, and a number of records or bytes. */
typedef struct tn_span {
    uint64_t offset, count;
} tn_span;

enum {
    TN_BUNDLE_COMPRESSED = 1,
    TN_BUNDLE_ENCRYPTED = 2,
    TN_BUNDLE_PACKED = TN_BUNDLE_COMPRESSED | TN_BUNDLE_ENCRYPTED
};

#define TN_NO_LOAD_ADDRESS UINT64_MAX

typedef struct tn_bundle_header {
    char magic[8];
    uint32_t version;
    uint32_t flags;    /* a reader refuses any that it does not know */
    uint64_t checksum; /* XXH64, with seed 0, of every byte after this field */
    uint64_t file_bytes;
    uint64_t load_address;
    tn_span models;  /* tn_model_record; both spans are zero in a packed bundle */
    tn_span weights; /* bytes */
} tn_bundle_header;

#define TN_CHECKED_FROM offsetof(tn_bundle_header, file_bytes)

/* How the cipher's key comes from the user's. */
enum {
    TN_KEY_NONE,
    TN_KEY_HASHED,   /* BLAKE2b */
    TN_KEY_STRETCHED /* Argon2id */
};

#define TN_KEY_BYTES 32 /* shorter keys are stretched */
#define TN_TAG_BYTES 16
#define TN_MAX_STRETCH_PASSES 8
#define TN_MAX_STRETCH_BYTES (128U << 20)

typedef struct tn_envelope {
    uint64_t plain_bytes;
    uint32_t model_count, port_count, step_count; /* totals, which size the handle before there is a key */
    uint32_t key_method, stretch_passes, stretch_bytes;
    uint8_t salt[16], nonce[24];
} tn_envelope;

typedef struct tn_packed_header {
    tn_bundle_header header;
    tn_envelope envelope;
} tn_packed_header;

/* A bundle unpacks to at most this many times its size, which bounds what a forged one can allocate. */
#define TN_MAX_EXPANSION 32

/* A compressed bundle is a run of pieces, at any alignment. Each is this record and then a zstd frame per plane: plane
 * p holds bytes p, p + planes, p + 2 * planes, ... of the piece. */
typedef struct tn_piece_record {
    uint32_t bytes;  /* a multiple of `planes` */
    uint32_t planes; /* 1, 2 or 4 */
} tn_piece_record;

#define TN_MAX_PIECE_BYTES (256U << 10)

enum {
    TN_MODEL_DEDICATED_OUTPUTS = 1, /* they lie in TN_SPACE_OWN */
    TN_MODEL_REPRODUCIBLE = 2,      /* on every CPU, its floats fuse multiplies and adds, and keep subnormal numbers */
    TN_MODEL_OPEN_SIZES = 4,        /* it may have open inputs and open steps, and tn_axis_record follow its states */
    TN_MODEL_TEXTS = 8              /* lists of texts follow those: see below */
};

/* A model's texts are its metadata, as keys and values in turn, and then each output's class names. They are stored as
 * the uint32 length of each of those lists, and then a name for each text. Each text lies after the one before. */

typedef struct tn_model_record {
    uint32_t id, version;
    uint32_t flags;  /* a reader refuses any bit that it does not know */
    uint32_t target; /* see targets.h */
    uint32_t name;   /* like every name, an offset into the model's strings */
    uint32_t step_count;
    uint64_t shared_bytes, own_bytes; /* the sizes of TN_SPACE_SHARED and TN_SPACE_OWN */
    tn_span buffers;                  /* tn_buffer_record */
    tn_span inputs, outputs;          /* tn_port_record */
    tn_span states;                   /* tn_state_record */
    tn_span steps;                    /* bytes: one record of steps.h after another */
    tn_span strings;                  /* bytes: strings that each end in a zero byte */
} tn_model_record;

enum {
    TN_SPACE_NONE,    /* buffer 0, which stands for an absent operand */
    TN_SPACE_WEIGHTS, /* read-only, in the file */
    TN_SPACE_SHARED,  /* working memory, which a bundle's models take turns to use */
    TN_SPACE_OWN      /* working memory that other models leave alone */
};

typedef struct tn_buffer_record {
    uint32_t space, bytes;
    uint64_t offset; /* within the space; a multiple of 8 */
} tn_buffer_record;

/* A place in a buffer. */
typedef struct tn_ref {
    uint32_t buffer, offset;
} tn_ref;

enum {
    TN_PREPROCESS_NONE,
    TN_PREPROCESS_GIVEN,
    TN_PREPROCESS_FROM_MODEL_FILE,
    TN_PORT_BOXES /* the record is a tn_boxes_record */
};

/* The fields of tenon_preprocess. */
typedef struct tn_preprocess_record {
    uint32_t present; /* TN_PREPROCESS_* */
    uint32_t channels_first;
    uint8_t color, pad_color[3];
    uint16_t fit, filter, quarter_turns, shorter_side;
    uint32_t crop_x, crop_y, crop_width, crop_height;
    float mean[3], std[3];
} tn_preprocess_record;

/* What an output that holds boxes has in that record's place. */
typedef struct tn_boxes_record {
    uint32_t present; /* TN_PORT_BOXES */
    uint32_t decoder; /* a name */
    float min_score, max_iou;
    uint32_t classes;
} tn_boxes_record;

typedef struct tn_port_record {
    uint32_t name, dtype, rank;
    uint32_t dims[TENON_MAX_RANK];
    tn_ref data;
    float scale;
    int32_t zero_point;
    union {
        tn_preprocess_record preprocess;
        tn_boxes_record boxes;
    } role;
    uint32_t bounded_axes; /* as in tenon_port */
    tn_ref sizes;          /* an int64 for each of those axes, which the caller sets or a run leaves */
} tn_port_record;

enum {
    TN_STATE_SEEDED = 1 /* it is a uint64, which starts as the caller's seed and not as `initial` */
};

/* There is one for each bounded axis of the inputs, and then of the outputs. */
typedef struct tn_axis_record {
    uint32_t least, name;
} tn_axis_record;

/* A reset copies `bytes` from `initial` to `data`, or writes zeros if `initial` is absent. */
typedef struct tn_state_record {
    tn_ref data, initial;
    uint32_t bytes, flags;
} tn_state_record;

/* Saturates, so that a product too large for any buffer stays too large. */
static inline uint64_t tn_times(uint64_t a, uint64_t b)
{
    /* Nearly all numbers are small enough to need no division. */
    bool small = (a | b) < (uint64_t)1 << 28;
    return !small && b && a > (UINT64_MAX >> 8) / b ? UINT64_MAX >> 8 : a * b;
}

static inline uint64_t tn_round_up(uint64_t number, uint64_t multiple)
{
    return (number + multiple - 1) / multiple * multiple;
}

#endif
