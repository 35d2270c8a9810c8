#include "compiler/report/simulate/label_index.h"

#include "compiler/base/path.h"
#include "compiler/data/folder.h"

typedef struct span {
    const char *start;
    size_t length;
} span;

static span stem_of(const char *path)
{
    const char *name = path + tn_folder_length(path), *dot = strrchr(name, '.');
    return (span){name, dot ? (size_t)(dot - name) : strlen(name)};
}

/* The name of the folder that holds it; empty if the path has none. */
static span parent_of(const char *path)
{
    size_t end = (size_t)tn_folder_length(path);
    size_t start = end -= end > 0;
    while (start && path[start - 1] != '/')
        start--;
    return (span){path + start, end - start};
}

static size_t shared_ending(const char *a, size_t i, const char *b, size_t j)
{
    size_t count = 0;
    for (; i && j && a[i - 1] == b[j - 1]; i--, j--)
        count += a[i - 1] == '/';
    return count + ((!i || a[i - 1] == '/') && (!j || b[j - 1] == '/'));
}

size_t tn_shared_ending(const char *a, const char *b)
{
    return shared_ending(a, strlen(a), b, strlen(b));
}

bool tn_index_labels(tn_label_index *index, const char *name, const void *labels)
{
    char *copy = tn_arena_string(index->arena, name);
    tn_label_entry *entry = TN_NEW(index->arena, tn_label_entry, 1);
    if (!copy || !entry)
        return false;
    for (char *slash = copy; (slash = strchr(slash, '\\'));)
        *slash = '/';
    span stem = stem_of(copy), parent = parent_of(copy);
    *entry = (tn_label_entry){copy, labels, .namesake = tn_map_get_bytes(&index->by_stem, stem.start, stem.length)};
    index->first_name = index->count++ ? index->first_name : copy;
    return tn_map_put_bytes(&index->by_stem, index->arena, stem.start, stem.length, entry) &&
           (!parent.length || tn_map_put_bytes(&index->folders, index->arena, parent.start, parent.length, entry));
}

tenon_status tn_index_label_files(tn_label_index *index, const char *suffix, tenon_error *error)
{
    tn_paths files;
    TN_TRY(tn_find_files(index->path, suffix, index->arena, &files, error));
    for (size_t i = 0; i < files.count; i++) {
        const char *name = files.items[i] + strlen(index->path);
        if (!tn_index_labels(index, name + (*name == '/'), files.items[i]))
            return tn_out_of_memory(error);
    }
    return TENON_OK;
}

/* Shared folders count most, and then the suffix. 0 if the entry belongs to another folder's image, as train/1.txt does
 * for val/1.jpg where the labels have a val/ too. */
static size_t closeness(const tn_label_index *index, const char *name, const char *sample)
{
    span ours = stem_of(name), theirs = stem_of(sample), parent = parent_of(sample);
    size_t shared = shared_ending(name, (size_t)(ours.start - name) + ours.length, sample,
                                  (size_t)(theirs.start - sample) + theirs.length);
    if (shared == 1 && ours.start != name && tn_map_get_bytes(&index->folders, parent.start, parent.length))
        return 0;
    return 2 * shared + (strcmp(ours.start, theirs.start) == 0);
}

tenon_status tn_look_up_labels(tn_label_index *index, const char *sample, const void **labels, tenon_error *error)
{
    span stem = stem_of(sample);
    tn_label_entry *best = NULL, *rival = NULL;
    size_t most = 0;
    for (tn_label_entry *e = tn_map_get_bytes(&index->by_stem, stem.start, stem.length); e; e = e->namesake) {
        size_t close = closeness(index, e->name, sample);
        if (close > most) {
            most = close;
            best = e;
            rival = NULL;
        } else if (best && close == most) {
            rival = e;
        }
    }
    if (rival)
        return tn_fail(error, TENON_BAD_DATA, "%s: both '%s' and '%s' may hold the labels of '%s'", index->path,
                       rival->name, best->name, sample);
    if (best && best->sample && strcmp(best->sample, sample) != 0)
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: '%s' may hold the labels of both '%s' and '%s'; give the labels the images' sub-folders",
                       index->path, best->name, best->sample, sample);
    *labels = best ? best->labels : NULL;
    index->matched += best && !best->sample;
    const char **kept = best ? &best->sample : &index->first_miss;
    *kept = *kept ? *kept : tn_arena_string(index->arena, sample);
    return *kept ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_require_a_match(const tn_label_index *index, tenon_error *error)
{
    if (index->matched)
        return TENON_OK;
    return tn_fail(error, TENON_BAD_DATA,
                   "%s: the labels match no image: they are named like '%s', and the samples like '%s'; %s",
                   index->path, index->first_name, index->first_miss,
                   *index->first_miss && index->first_miss[strlen(index->first_miss) - 1] == ']'
                       ? "give the samples as image files, whose names find their labels"
                       : "the names must be the same but for their suffixes");
}

void tn_note_misses(const tn_label_index *index, size_t samples, const char *fate, tn_notes *notes)
{
    if (index->first_miss)
        tn_add_note(notes, "%s: there are no labels for %zu of the %zu images, such as '%s'; %s", index->path,
                    samples - index->matched, samples, index->first_miss, fate);
    if (index->matched < index->count)
        tn_add_note(notes,
                    "%s: the labels of %zu of its %zu images are not used, since those are not among the samples",
                    index->path, index->count - index->matched, index->count);
}
