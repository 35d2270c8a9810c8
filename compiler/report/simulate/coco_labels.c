/* One JSON file that lists categories, images, and annotations with boxes in pixels. */
#include "compiler/base/text_file.h"
#include "compiler/report/simulate/box_labels.h"
#include "compiler/report/simulate/json_lists.h"

#include <inttypes.h>
#include <json.h>
#include <math.h>
#include <stdlib.h>

#define GIVE_NAMES "give --labels a file with the categories' names, one to a line in the model's order"

/* Images and categories both have one. It is a number, or in some tools' files a text. */
typedef struct identity {
    const char *text;
    int64_t number;
    uint32_t place; /* once they are sorted */
} identity;

typedef struct category {
    identity id;
    const char *name, *parent;
    size_t boxes;
} category;

typedef struct annotation {
    tn_box box;
    const category *category;
    struct annotation *next;
} annotation;

typedef struct coco_image {
    identity id;
    double width, height; /* 0 if the file does not say */
    annotation *first, *last;
    size_t count;
} coco_image;

typedef struct identities {
    TN_LIST(identity *) list; /* each starts a category or an image */
    tn_map by_text;
} identities;

typedef struct reader {
    tn_box_labels *labels;
    tn_arena *arena;
    identities categories, images;
    size_t boxes, fractional, overhanging;
} reader;

/* ---- The lists ---- */

static const char *text_at(json_object *item, const char *key)
{
    return json_object_get_string(json_object_object_get(item, key));
}

static double number_of(json_object *value)
{
    bool is_number = json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double);
    return is_number ? json_object_get_double(value) : NAN;
}

static tenon_status add_identity(reader *r, identities *all, json_object *item, identity *id, tenon_error *error)
{
    const char *text = text_at(item, "id");
    if (!text)
        return tn_fail(error, TENON_BAD_DATA, "it has no 'id'");
    if (tn_map_get(&all->by_text, text))
        return tn_fail(error, TENON_BAD_DATA, "an earlier one has the id %.60s too", text);
    id->number = json_object_get_int64(json_object_object_get(item, "id"));
    id->text = tn_arena_string(r->arena, text);
    return id->text && tn_map_put(&all->by_text, r->arena, id->text, id) && TN_PUSH(r->arena, &all->list, id)
               ? TENON_OK
               : tn_out_of_memory(error);
}

static tenon_status read_category(void *user, json_object *item, tenon_error *error)
{
    reader *r = user;
    const char *name = text_at(item, "name"), *parent = text_at(item, "supercategory");
    category *c = TN_NEW(r->arena, category, 1);
    if (!c || !(c->name = tn_arena_string(r->arena, name ? name : "")) ||
        !(c->parent = tn_arena_string(r->arena, parent ? parent : "")))
        return tn_out_of_memory(error);
    return add_identity(r, &r->categories, item, &c->id, error);
}

static tenon_status read_image(void *user, json_object *item, tenon_error *error)
{
    reader *r = user;
    const char *name = text_at(item, "file_name");
    name = name ? name : text_at(item, "coco_url"); /* all that LVIS has */
    if (!name)
        return tn_fail(error, TENON_BAD_DATA, "it has no 'file_name'");
    coco_image *image = TN_NEW(r->arena, coco_image, 1);
    if (!image || !tn_index_labels(&r->labels->index, name, image))
        return tn_out_of_memory(error);
    double width = json_object_get_double(json_object_object_get(item, "width"));
    double height = json_object_get_double(json_object_object_get(item, "height"));
    if (width > 0 && height > 0)
        *image = (coco_image){.width = width, .height = height};
    return add_identity(r, &r->images, item, &image->id, error);
}

static tenon_status refer_to(const identities *all, json_object *item, const char *key, void **found,
                             tenon_error *error)
{
    const char *id = text_at(item, key);
    *found = id ? tn_map_get(&all->by_text, id) : NULL;
    return *found ? TENON_OK
                  : tn_fail(error, TENON_BAD_DATA, "its '%s' is %.60s, which the file does not list", key,
                            id ? id : "missing");
}

static tenon_status read_box(json_object *item, tn_box *box, tenon_error *error)
{
    json_object *list = json_object_object_get(item, "bbox");
    double values[4];
    bool ok = json_object_is_type(list, json_type_array) && json_object_array_length(list) == TN_COUNT(values);
    for (size_t i = 0; ok && i < TN_COUNT(values); i++) {
        values[i] = number_of(json_object_array_get_idx(list, i));
        ok = isfinite(values[i]) && (i < 2 || values[i] >= 0);
    }
    if (!ok)
        return tn_fail(error, TENON_BAD_DATA, "its 'bbox' is not four numbers: left, top, width and height");
    *box = (tn_box){values[0], values[1], values[2], values[3],
                    .is_crowd = json_object_get_int(json_object_object_get(item, "iscrowd")) != 0};
    return TENON_OK;
}

static tenon_status read_annotation(void *user, json_object *item, tenon_error *error)
{
    reader *r = user;
    void *owner, *kind;
    annotation *a = TN_NEW(r->arena, annotation, 1);
    if (!a)
        return tn_out_of_memory(error);
    TN_TRY(refer_to(&r->images, item, "image_id", &owner, error));
    TN_TRY(refer_to(&r->categories, item, "category_id", &kind, error));
    TN_TRY(read_box(item, &a->box, error));
    coco_image *image = owner;
    a->category = kind;
    ((category *)kind)->boxes++;
    *(image->count++ ? &image->last->next : &image->first) = a;
    image->last = a;
    double right = a->box.left + a->box.width, bottom = a->box.top + a->box.height;
    r->boxes++;
    r->fractional += right < 2 && bottom < 2;
    r->overhanging += image->width && (right > 1.1 * image->width || bottom > 1.1 * image->height);
    return TENON_OK;
}

/* Converters get the form of a box wrong, which would only show as a low score. */
static tenon_status check_boxes(const reader *r, tenon_error *error)
{
    if (!r->boxes)
        return tn_fail(error, TENON_BAD_DATA, "it has no annotations");
    if (r->fractional == r->boxes)
        return tn_fail(error, TENON_BAD_DATA, "its boxes look like fractions of the image, but COCO's are in pixels");
    if (r->overhanging > 1 && r->overhanging > r->boxes / 4)
        return tn_fail(error, TENON_BAD_DATA,
                       "%zu of its %zu boxes reach far outside their images; a 'bbox' is the left, the top, the width "
                       "and the height, not two corners",
                       r->overhanging, r->boxes);
    return TENON_OK;
}

static int compare_identities(const void *left, const void *right)
{
    const identity *a = *(identity *const *)left, *b = *(identity *const *)right;
    return a->number != b->number ? (a->number < b->number ? -1 : 1) : strcmp(a->text, b->text);
}

static void sort_identities(identities *all)
{
    qsort(all->list.items, all->list.count, sizeof(identity *), compare_identities);
    for (size_t i = 0; i < all->list.count; i++)
        all->list.items[i]->place = (uint32_t)i;
}

/* ---- Categories as classes ---- */

static const category *category_at(const reader *r, size_t place)
{
    return (const category *)r->categories.list.items[place];
}

static tenon_status number_by_name(const reader *r, tenon_error *error)
{
    tn_box_labels *labels = r->labels;
    labels->numbers = tn_number_names(&labels->listed, &labels->classes.names, r->arena);
    if (!labels->numbers)
        return tn_out_of_memory(error);
    size_t used = 0, unknown = 0;
    const char *example = NULL;
    for (size_t i = labels->listed.count; i-- > 0;) {
        used += category_at(r, i)->boxes > 0;
        if (category_at(r, i)->boxes && labels->numbers[i] < 0) {
            example = labels->listed.names[i];
            unknown++;
        }
    }
    if (unknown == used)
        return tn_fail(
            error, TENON_BAD_DATA,
            "its categories, such as '%.60s', are not among the model's classes, such as '%.60s'; " GIVE_NAMES, example,
            labels->classes.names.names[0]);
    if (unknown)
        tn_add_note(
            labels->notes,
            "%s: mAP leaves out %zu of its %zu categories, such as '%.60s', which name no single class of the model; "
            "if the model spells them otherwise, " GIVE_NAMES,
            labels->index.path, unknown, used, example);
    return TENON_OK;
}

/* Roboflow lists first a category without boxes, which is the parent of all the others. */
static bool starts_with_parent(const reader *r)
{
    const category *first = category_at(r, 0);
    return !first->boxes && first->id.number == 0 && strcmp(category_at(r, 1)->parent, first->name) == 0;
}

static tenon_status number_by_id(const reader *r, tenon_error *error)
{
    tn_box_labels *labels = r->labels;
    size_t count = labels->listed.count;
    int64_t *numbers = TN_NEW(r->arena, int64_t, count), offset = labels->classes.offset;
    int64_t classes = labels->classes.count, skipped = starts_with_parent(r) && classes != (int64_t)count;
    if (!numbers)
        return tn_out_of_memory(error);
    labels->numbers = numbers;
    /* DETR has a class for every id, even those that COCO leaves out. */
    bool has_gaps = classes > (int64_t)count && category_at(r, count - 1)->id.number == classes - 1;
    labels->by_sorted_id = !offset && !has_gaps;
    if (labels->by_sorted_id && classes && classes != (int64_t)count - skipped)
        return tn_fail(error, TENON_BAD_DATA,
                       "it has %zu categories, and the model has %" PRId64
                       " classes without names, so their order cannot match them; " GIVE_NAMES,
                       count - (size_t)skipped, classes);
    for (size_t i = 0; i < count; i++) {
        const category *c = category_at(r, i);
        numbers[i] = labels->by_sorted_id                                   ? (int64_t)i - skipped
                     : c->id.number < INT32_MIN || c->id.number > INT32_MAX ? -1
                                                                            : c->id.number + offset;
        if (c->boxes && (numbers[i] < 0 || numbers[i] >= (classes ? classes : TN_MAX_BOX_CLASSES)))
            return tn_fail(error, TENON_BAD_DATA,
                           "the category '%.60s' would be class %" PRId64 ", which the model does not have", c->name,
                           numbers[i]);
    }
    if (!offset && has_gaps)
        tn_add_note(labels->notes,
                    "%s: the model's %" PRId64 " classes have no names, so they are taken for the categories' ids",
                    labels->index.path, classes);
    if (labels->by_sorted_id)
        tn_add_note(
            labels->notes,
            "%s: the model does not name its classes, so they are taken for the categories in the order of their "
            "ids, from '%.60s' (0) to '%.60s' (%" PRId64 "); --labels gives another order",
            labels->index.path, labels->listed.names[skipped], labels->listed.names[count - 1], numbers[count - 1]);
    return TENON_OK;
}

static tenon_status read_labels(tn_box_labels *labels, char *text, tenon_error *error)
{
    static const tn_json_list lists[] = {
        {"images", read_image}, {"categories", read_category}, {"annotations", read_annotation}};
    reader r = {labels, labels->index.arena, .boxes = 0};
    TN_TRY(tn_read_json_lists(text, lists, TN_COUNT(lists), &r, labels->limits, error));
    TN_TRY(check_boxes(&r, error));
    sort_identities(&r.images);
    sort_identities(&r.categories);
    const char **names = TN_NEW(r.arena, const char *, r.categories.list.count);
    if (!names)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < r.categories.list.count; i++)
        names[i] = category_at(&r, i)->name;
    labels->listed = (tn_class_names){names, r.categories.list.count};
    return labels->classes.names.count && !labels->classes.offset ? number_by_name(&r, error) : number_by_id(&r, error);
}

tenon_status tn_open_coco_labels(tn_box_labels *labels, tenon_error *error)
{
    tn_arena file = {0};
    char *text;
    tenon_status status = tn_read_text(labels->index.path, labels->limits, &file, &text, error);
    if (status == TENON_OK)
        status = tn_name_failure(read_labels(labels, text, error), labels->index.path, error);
    tn_arena_free(&file);
    return status;
}

/* ---- An image ---- */

tenon_status tn_read_coco_boxes(tn_box_labels *labels, tn_labelled_image *image, tn_arena *scratch, tn_boxes *boxes,
                                tenon_error *error)
{
    const coco_image *listed = image->labels;
    double across = listed->width ? image->width / listed->width : 1;
    double down = listed->width ? image->height / listed->height : 1;
    if (fabs(across - down) > across / image->width + down / image->height) /* more than rounding explains */
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: it labels '%s' at %gx%g, but the image is %gx%g; it was cropped, stretched, or turned by "
                       "its EXIF orientation since",
                       labels->index.path, image->name, listed->width, listed->height, image->width, image->height);
    labels->rescaled += across != 1 || down != 1;
    image->place = listed->id.place;
    *boxes = (tn_boxes){TN_NEW(scratch, tn_box, listed->count), 0};
    if (!boxes->items)
        return tn_out_of_memory(error);
    for (const annotation *a = listed->first; a; a = a->next) {
        int64_t number = labels->numbers[a->category->id.place];
        if (number >= 0)
            boxes->items[boxes->count++] = (tn_box){a->box.left * across,
                                                    a->box.top * down,
                                                    a->box.width * across,
                                                    a->box.height * down,
                                                    .class_number = (uint32_t)number,
                                                    .is_crowd = a->box.is_crowd};
    }
    return TENON_OK;
}
