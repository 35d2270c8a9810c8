/* Non-maximum suppression. Candidates wait in a heap, and each is compared with the selected boxes only when it reaches
 * the top. */
#include "runtime/steps/step.h"

#include <math.h>
#include <string.h>

/* How many selected boxes are passed over at once if none is near. */
#define BOX_RUN 16

typedef struct candidate {
    float score;
    uint32_t index;
    uint32_t met; /* how many selected boxes its score accounts for */
} candidate;

typedef struct box {
    float low[2], high[2], area;
} box;

/* An array for each field, so that loops over them vectorise. */
typedef struct box_list {
    float *low[2], *high[2], *area;
} box_list;

/* The work on one class of one image. */
typedef struct selection {
    const float *corners, *floor;
    float overlap, sigma;
    candidate *heap;
    size_t waiting;
    box_list selected;
    uint32_t selected_count;
} selection;

static void check_suppress(const void *record, tn_checker *c)
{
    const tn_suppress_step *s = record;
    uint64_t lines = tn_times(s->batch, s->classes), capacity = tn_times(lines, s->room);
    tn_require_of_sizes(c, s->room <= s->box_count, "it has room for more boxes than there are");
    tn_check_dense(c, s->boxes, TN_READ, sizeof(float), tn_times(tn_times(s->batch, s->box_count), 4));
    tn_check_dense(c, s->scores, TN_READ, sizeof(float), tn_times(lines, s->box_count));
    tn_check_dense(c, s->most, TN_READ, sizeof(int64_t), 1);
    tn_check_dense(c, s->overlap, TN_READ, sizeof(float), 1);
    tn_check_dense(c, s->floor, TN_READ_OPTIONAL, sizeof(float), 1);
    tn_check_dense(c, s->rows, TN_WRITE, sizeof(int64_t), tn_times(capacity, 3));
    tn_check_dense(c, s->count, TN_WRITE, sizeof(int64_t), 1);
    tn_check_dense(c, s->final_scores, TN_WRITE_OPTIONAL, sizeof(float), capacity);
    c->found.scratch_bytes = (uint64_t)s->box_count * sizeof(candidate) + (uint64_t)s->room * sizeof(box);
    /* At worst, every candidate meets every selected box. */
    c->found.other_cost = tn_times(tn_times(capacity, s->box_count), TN_COST_FUNCTION);
}

static float lesser(float a, float b)
{
    return a < b ? a : b;
}

static float greater(float a, float b)
{
    return a > b ? a : b;
}

static box box_from(const float *corners)
{
    return (box){{lesser(corners[0], corners[2]), lesser(corners[1], corners[3])},
                 {greater(corners[0], corners[2]), greater(corners[1], corners[3])},
                 fabsf((corners[2] - corners[0]) * (corners[3] - corners[1]))};
}

static box_list box_list_in(float *memory, size_t room)
{
    return (box_list){{memory, memory + room}, {memory + 2 * room, memory + 3 * room}, memory + 4 * room};
}

static void store_box(const box_list *list, size_t at, const box *b)
{
    for (int axis = 0; axis < 2; axis++) {
        list->low[axis][at] = b->low[axis];
        list->high[axis][at] = b->high[axis];
    }
    list->area[at] = b->area;
}

static float shared_length(const box_list *list, size_t at, const box *b, int axis)
{
    return lesser(list->high[axis][at], b->high[axis]) - greater(list->low[axis][at], b->low[axis]);
}

/* Exporters shift each class's boxes away from the others', so one axis tells most boxes apart. */
static bool run_is_apart(const box_list *list, size_t first, const box *b)
{
    int apart = 0;
    for (size_t i = 0; i < BOX_RUN; i++)
        apart += shared_length(list, first + i, b, 0) <= 0;
    return apart == BOX_RUN;
}

static float intersection_over_union(const box_list *list, size_t at, const box *b)
{
    float height = shared_length(list, at, b, 0), width = shared_length(list, at, b, 1);
    if (height <= 0 || width <= 0)
        return 0;
    return greater(height * width / (list->area[at] + b->area - height * width), 0);
}

static bool precedes(candidate a, candidate b)
{
    return a.score != b.score ? a.score > b.score : a.index < b.index;
}

static void sink(selection *s, size_t at)
{
    candidate item = s->heap[at];
    for (size_t child = 2 * at + 1; child < s->waiting; at = child, child = 2 * at + 1) {
        child += child + 1 < s->waiting && precedes(s->heap[child + 1], s->heap[child]);
        if (!precedes(s->heap[child], item))
            break;
        s->heap[at] = s->heap[child];
    }
    s->heap[at] = item;
}

static bool qualifies(const selection *s, float score)
{
    return s->floor ? score > *s->floor : !isnan(score);
}

static void start_class(selection *s, const float *scores, uint32_t count)
{
    s->waiting = s->selected_count = 0;
    for (uint32_t i = 0; i < count; i++)
        if (qualifies(s, scores[i]))
            s->heap[s->waiting++] = (candidate){scores[i], i, 0};
    for (size_t at = s->waiting / 2; at--;)
        sink(s, at);
}

/* Brings a candidate's score up to date. */
static bool survives(const selection *s, candidate *c, const box *own)
{
    for (; c->met < s->selected_count; c->met++) {
        bool starts_run = c->met % BOX_RUN == 0 && s->selected_count - c->met >= BOX_RUN;
        if (starts_run && s->overlap >= 0 && run_is_apart(&s->selected, c->met, own)) {
            c->met += BOX_RUN - 1;
            continue;
        }
        float overlap = intersection_over_union(&s->selected, c->met, own);
        if (overlap > s->overlap)
            return false;
        if (s->sigma > 0 && overlap > 0)
            c->score *= (float)exp((double)(-0.5F / s->sigma * overlap * overlap));
    }
    return qualifies(s, c->score);
}

static bool select_next(selection *s, candidate *chosen)
{
    while (s->waiting) {
        *chosen = s->heap[0];
        box own = box_from(s->corners + (size_t)4 * chosen->index);
        bool alive = survives(s, &s->heap[0], &own), lowered = alive && s->heap[0].score != chosen->score;
        if (!lowered)
            s->heap[0] = s->heap[--s->waiting];
        sink(s, 0);
        if (alive && !lowered) {
            store_box(&s->selected, s->selected_count++, &own);
            return true;
        }
    }
    return false;
}

static const char *run_suppress(const void *record, const tn_task *task)
{
    const tn_suppress_step *step = record;
    selection s = {.floor = tn_at(task, step->floor),
                   .overlap = *(const float *)tn_at(task, step->overlap),
                   .sigma = step->sigma,
                   .heap = task->scratch,
                   .selected = box_list_in((float *)((candidate *)task->scratch + step->box_count), step->room)};
    int64_t most = *(const int64_t *)tn_at(task, step->most), *rows = tn_at(task, step->rows);
    float *final_scores = tn_at(task, step->final_scores);
    size_t lines = (size_t)step->batch * step->classes, found = 0;
    for (size_t line = 0; line < lines; line++) {
        size_t image = line / step->classes;
        s.corners = (const float *)tn_at(task, step->boxes) + image * step->box_count * 4;
        start_class(&s, (const float *)tn_at(task, step->scores) + line * step->box_count, step->box_count);
        candidate chosen;
        for (; s.selected_count < most && s.selected_count < step->room && select_next(&s, &chosen); found++) {
            rows[3 * found] = (int64_t)image;
            rows[3 * found + 1] = (int64_t)(line % step->classes);
            rows[3 * found + 2] = chosen.index;
            if (final_scores)
                final_scores[found] = chosen.score;
        }
    }
    size_t spare = lines * step->room - found;
    memset(rows + 3 * found, 0, 3 * spare * sizeof *rows);
    if (final_scores)
        memset(final_scores + found, 0, spare * sizeof *final_scores);
    *(int64_t *)tn_at(task, step->count) = (int64_t)found;
    return NULL;
}

TN_DEFINE_STEP_CLASS(suppress);
