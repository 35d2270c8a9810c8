#include "cli/summary.h"

#include "compiler/base/element.h"

#include <math.h>

enum {
    TOP_CLASSES = 5,
    MAX_LISTED_VALUES = 8,
    MAX_LISTED_NAMES = 10
};

typedef struct statistics {
    double least, most, sum;
    size_t nan_count;
} statistics;

static statistics measure(const tenon_port *port, const void *data)
{
    statistics found = {INFINITY, -INFINITY, 0, 0};
    for (size_t i = 0, count = element_count(port); i < count; i++) {
        double value = tn_port_value(port, data, i);
        found.nan_count += isnan(value) != 0;
        found.least = value < found.least ? value : found.least;
        found.most = value > found.most ? value : found.most;
        found.sum += value;
    }
    return found;
}

/* The best class that ranks below `previous`, where ties go by index; the best of all if that is `count`. */
static size_t next_best(const tenon_port *port, const void *data, size_t count, size_t previous)
{
    size_t best = count;
    for (size_t i = 0; i < count; i++) {
        double value = tn_port_value(port, data, i);
        bool below = previous == count || value < tn_port_value(port, data, previous) ||
                     (value == tn_port_value(port, data, previous) && i > previous);
        if (below && (best == count || value > tn_port_value(port, data, best)))
            best = i;
    }
    return best;
}

static void print_top_classes(const tenon_port *port, const void *data, const tn_class_names *names, bool probabilities)
{
    size_t count = class_count(port), index = count;
    for (size_t place = 0; place < TOP_CLASSES && place < count; place++) {
        index = next_best(port, data, count, index);
        double score = tn_port_value(port, data, index);
        if (probabilities)
            printf("  %6.2f%%  ", 100 * score);
        else
            printf("  %10.5g  ", score);
        if (names->count == count) {
            print_text(stdout, names->names[index], 0);
            printf(" (class %zu)\n", index);
        } else {
            printf("class %zu\n", index);
        }
    }
}

/* As a classifier's answer does, or a detector's list of classes. */
static bool holds_class_numbers(const tenon_port *port, const void *data, size_t class_count)
{
    for (size_t i = 0, count = element_count(port); i < count; i++) {
        double value = tn_port_value(port, data, i);
        if (!(value >= 0 && value < (double)class_count) || value != floor(value))
            return false;
    }
    return port->class_count && element_count(port) && port->rank <= 2;
}

static void print_named_classes(const tenon_port *port, const void *data, const tn_class_names *names)
{
    size_t count = element_count(port);
    for (size_t i = 0; i < count && i < MAX_LISTED_NAMES; i++) {
        size_t number = (size_t)tn_port_value(port, data, i);
        print_between(i ? ", " : " = ", names->names[number], "");
        printf(" (class %zu)", number);
    }
    puts(count > MAX_LISTED_NAMES ? ", ..." : "");
}

static bool is_real(const tenon_port *port)
{
    return port->dtype == TENON_FLOAT32 || port->dtype == TENON_FLOAT16 || port->dtype == TENON_FLOAT64 ||
           port->scale != 0;
}

static bool are_probabilities(const tenon_port *port, const statistics *found)
{
    return is_real(port) && found->least >= 0 && fabs(found->sum - 1) < 0.02;
}

static bool ranks_classes(const tenon_port *port, const statistics *found, const tn_class_names *names)
{
    size_t classes = class_count(port);
    return classes && !port->bounded_axes && !found->nan_count &&
           (names->count == classes || are_probabilities(port, found) ||
            (is_real(port) && classes > MAX_LISTED_VALUES));
}

void put_output_summary(tn_json_writer *w, const tenon_port *port, const void *data, const tn_class_names *names)
{
    statistics found = measure(port, data);
    tn_open_json(w, NULL, '{');
    tn_put_text(w, "name", port->name);
    tn_put_text(w, "dtype", tenon_dtype_name(port->dtype));
    tn_open_json(w, "shape", '[');
    for (uint32_t axis = 0; axis < port->rank; axis++)
        tn_put_integer(w, NULL, port->dims[axis]);
    tn_close_json(w, ']');
    tn_put_real(w, "least", found.least, TN_EXACT_DIGITS);
    tn_put_real(w, "most", found.most, TN_EXACT_DIGITS);
    if (ranks_classes(port, &found, names)) {
        tn_open_json(w, "top_classes", '[');
        for (size_t count = class_count(port), index = count, place = 0; place < TOP_CLASSES && place < count;
             place++) {
            index = next_best(port, data, count, index);
            tn_open_json(w, NULL, '{');
            tn_put_count(w, "class", index);
            tn_put_text(w, "name", names->count == count ? names->names[index] : NULL);
            tn_put_real(w, "score", tn_port_value(port, data, index), TN_EXACT_DIGITS);
            tn_close_json(w, '}');
        }
        tn_close_json(w, ']');
    }
    tn_close_json(w, '}');
}

void print_output_summary(const tenon_port *port, const void *data, const tn_class_names *names)
{
    size_t count = element_count(port), classes = class_count(port);
    statistics found = measure(port, data);
    bool probabilities = are_probabilities(port, &found), classifier = ranks_classes(port, &found, names);
    print_text(stdout, port->name, 0);
    printf(": %s", type_text(port->dtype, port->rank, port->dims).text);
    bool has_rows = port->rank == 2 && port->dims[0] > 1 && (size_t)port->dims[1] == names->count;
    bool are_scores = has_rows || (names->count == classes && (probabilities || tenon_dtype_size(port->dtype) == 1));
    if (!are_scores && holds_class_numbers(port, data, names->count)) {
        print_named_classes(port, data, names);
        return;
    }
    if (count <= MAX_LISTED_VALUES && !classifier)
        for (size_t i = 0; i < count; i++)
            printf("%s%.*g", i ? ", " : " = ", is_real(port) ? 6 : 17, tn_port_value(port, data, i));
    else if (found.nan_count < count)
        printf(", from %g to %g", found.least, found.most);
    if (found.nan_count)
        printf(", with %zu NaN", found.nan_count);
    putchar('\n');
    if (classifier)
        print_top_classes(port, data, names, probabilities);
}
