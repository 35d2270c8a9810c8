#include "cli/invented_inputs.h"
#include "compiler/base/json_writer.h"
#include "compiler/base/timing.h"

#include <stdlib.h>
#include <string.h>

enum {
    MIN_RUNS = 3,
    MAX_RUNS = 1000000,
    MAX_PROFILE_RUNS = 51
};

#define DEFAULT_SECONDS 1.0
#define WARMUP_SHARE 0.1 /* of the time allowed */

typedef struct bench_job {
    session session;
    double *run_seconds; /* sorted once all are measured */
    size_t runs;
    double median_seconds;

    tenon_step_profile *steps; /* with the median time of each; NULL without --profile */
    double *step_seconds;      /* [step][MAX_PROFILE_RUNS] */
    size_t profiled_runs;
    double peak; /* multiply-adds per second, of all the threads together */
} bench_job;

/* ---- Measuring ---- */

static tenon_status fill_inputs(session *s, const arguments *args, tenon_error *error)
{
    if (!args->input_count)
        return invent_inputs(s, args->options, error);
    if (!s->compiled && (args->options->sizes.count || args->options->shapes.count))
        return tn_fail(error, TENON_BAD_ARGUMENT, "give a bundle inputs or sizes, not both");
    TN_TRY(open_inputs(s, args, error));
    return read_sample(s, 0, error);
}

/* Every run starts from the initial state, so all do the same work and no cache fills up. */
static tenon_status time_run(session *s, double *seconds, tenon_error *error)
{
    tenon_reset_state(s->instance, s->model);
    double before = tn_seconds_now();
    TN_TRY(run_model(s, error));
    *seconds = tn_seconds_now() - before;
    return TENON_OK;
}

static tenon_status time_runs(bench_job *job, const arguments *args, tenon_error *error)
{
    double seconds = args->text[OPTION_TIME] ? args->number[OPTION_TIME] : DEFAULT_SECONDS;
    double start = tn_seconds_now();
    do
        TN_TRY(time_run(&job->session, &(double){0}, error));
    while (tn_seconds_now() - start < WARMUP_SHARE * seconds);

    size_t least = args->text[OPTION_RUNS] ? (size_t)args->number[OPTION_RUNS] : MIN_RUNS;
    size_t most = args->text[OPTION_RUNS] ? least : MAX_RUNS;
    job->run_seconds = calloc(most, sizeof(double));
    if (!job->run_seconds)
        return tn_out_of_memory(error);
    for (start = tn_seconds_now(); job->runs < least || (job->runs < most && tn_seconds_now() - start < seconds);)
        TN_TRY(time_run(&job->session, &job->run_seconds[job->runs++], error));
    job->median_seconds = tn_median(job->run_seconds, job->runs);
    return TENON_OK;
}

static void record_step(void *user, size_t index, const tenon_step_profile *step)
{
    bench_job *job = user;
    /* A step in a loop is reported on every trip. */
    uint64_t multiply_adds = job->steps[index].multiply_adds + (job->profiled_runs ? 0 : step->multiply_adds);
    job->steps[index] = *step;
    job->steps[index].multiply_adds = multiply_adds;
    job->step_seconds[index * MAX_PROFILE_RUNS + job->profiled_runs] += step->seconds;
}

static tenon_status profile_steps(bench_job *job, tenon_error *error)
{
    const session *s = &job->session;
    job->steps = calloc(s->info->step_count + 1, sizeof *job->steps);
    job->step_seconds = calloc(s->info->step_count + 1, MAX_PROFILE_RUNS * sizeof(double));
    if (!job->steps || !job->step_seconds)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < s->info->step_count; i++)
        job->steps[i] = (tenon_step_profile){.kind = "not run", .layer = ""};
    for (; job->profiled_runs < job->runs && job->profiled_runs < MAX_PROFILE_RUNS; job->profiled_runs++) {
        for (size_t i = 0; i < s->info->input_count; i++)
            memcpy(tenon_input_data(s->instance, s->model, i), s->inputs[i], s->sized_inputs[i].bytes);
        tenon_reset_state(s->instance, s->model);
        TN_TRY(tenon_profile(s->instance, s->model, record_step, job, error));
    }
    for (size_t i = 0; i < s->info->step_count; i++)
        job->steps[i].seconds = tn_median(job->step_seconds + i * MAX_PROFILE_RUNS, job->profiled_runs);
    job->peak = tenon_measure_peak(s->instance) * s->threads;
    return TENON_OK;
}

static double share_of_peak(const bench_job *job, const tenon_step_profile *step)
{
    return step->seconds > 0 && job->peak > 0 ? (double)step->multiply_adds / step->seconds / job->peak : 0;
}

/* ---- Reporting ---- */

static void print_step(const bench_job *job, const tenon_step_profile *step, double total_seconds)
{
    printf("%-14s %9.4f %5.1f%% %15s ", step->kind, 1e3 * step->seconds,
           total_seconds > 0 ? 100 * step->seconds / total_seconds : 0,
           step->multiply_adds ? count_text(step->multiply_adds).text : "");
    if (step->multiply_adds)
        printf("%6.1f%%  ", 100 * share_of_peak(job, step));
    else
        printf("%9s", "");
    print_text(stdout, step->layer, 0);
    putchar('\n');
}

static void print_profile(const bench_job *job)
{
    tenon_step_profile total = {.kind = "total", .layer = ""};
    for (size_t i = 0; i < job->session.info->step_count; i++) {
        total.seconds += job->steps[i].seconds;
        total.multiply_adds += job->steps[i].multiply_adds;
    }
    printf("%-14s %9s %6s %15s %7s  %s\n", "Step", "ms", "Time", "Multiply-adds", "Of peak", "Layer");
    for (size_t i = 0; i < job->session.info->step_count; i++)
        print_step(job, &job->steps[i], total.seconds);
    print_step(job, &total, total.seconds);
    printf("\nPeak: %.1f billion multiply-adds per second\n", job->peak / 1e9);
}

static void print_conditions(const session *s)
{
    for (size_t i = 0; has_open_input(s) && i < s->info->input_count; i++) {
        const tenon_port *port = &s->sized_inputs[i];
        print_between("Input ", port->name, ": ");
        printf("%s\n", type_text(port->dtype, port->rank, port->dims).text);
    }
    if (tenon_model_is_stateful(s->model))
        printf("Each run starts from the initial state\n");
}

static void print_report(const bench_job *job)
{
    const session *s = &job->session;
    if (job->steps)
        print_profile(job);
    print_conditions(s);
    printf("Median %.4g ms, fastest %.4g ms (%zu runs, %u thread%s, %s)\n", 1e3 * job->median_seconds,
           1e3 * job->run_seconds[0], job->runs, s->threads, s->threads == 1 ? "" : "s",
           tenon_instance_isa(s->instance));
}

static void put_measure(tn_json_writer *w, const char *key, double number)
{
    tn_put_real(w, key, number, 6); /* more digits would be noise */
}

static void put_steps(tn_json_writer *w, const bench_job *job)
{
    put_measure(w, "peak_multiply_adds_per_second", job->peak);
    tn_open_json(w, "steps", '[');
    for (size_t i = 0; i < job->session.info->step_count; i++) {
        const tenon_step_profile *step = &job->steps[i];
        tn_open_json(w, NULL, '{');
        tn_put_text(w, "kind", step->kind);
        tn_put_text(w, "layer", step->layer);
        put_measure(w, "median_ms", 1e3 * step->seconds);
        tn_put_count(w, "multiply_adds", step->multiply_adds);
        put_measure(w, "share_of_peak", share_of_peak(job, step));
        tn_close_json(w, '}');
    }
    tn_close_json(w, ']');
}

static void put_shapes(tn_json_writer *w, const session *s)
{
    tn_open_json(w, "input_shapes", '[');
    for (const tenon_port *port = s->sized_inputs; port < s->sized_inputs + s->info->input_count; port++) {
        tn_open_json(w, NULL, '[');
        for (uint32_t axis = 0; axis < port->rank; axis++)
            tn_put_integer(w, NULL, port->dims[axis]);
        tn_close_json(w, ']');
    }
    tn_close_json(w, ']');
}

static tenon_status print_json(const bench_job *job, tenon_error *error)
{
    tn_buffer text = {0};
    tn_json_writer w = {.text = &text};
    tn_open_json(&w, NULL, '{');
    put_measure(&w, "median_ms", 1e3 * job->median_seconds);
    put_measure(&w, "min_ms", 1e3 * job->run_seconds[0]);
    tn_put_count(&w, "runs", job->runs);
    tn_put_count(&w, "threads", job->session.threads);
    tn_put_text(&w, "isa", tenon_instance_isa(job->session.instance));
    if (has_open_input(&job->session))
        put_shapes(&w, &job->session);
    if (job->steps)
        put_steps(&w, job);
    tn_close_json(&w, '}');
    return print_buffer(&text, error);
}

static tenon_status bench(bench_job *job, const arguments *args, tenon_error *error)
{
    TN_TRY(open_model(&job->session, args, error));
    TN_TRY(start_instance(&job->session, args, error));
    TN_TRY(fill_inputs(&job->session, args, error));
    TN_TRY(time_runs(job, args, error));
    if (args->text[OPTION_PROFILE])
        TN_TRY(profile_steps(job, error));
    if (args->text[OPTION_JSON])
        return print_json(job, error);
    print_report(job);
    return TENON_OK;
}

tenon_status bench_command(const arguments *args, tenon_error *error)
{
    bench_job job = {0};
    tenon_status status = bench(&job, args, error);
    free(job.run_seconds);
    free(job.steps);
    free(job.step_seconds);
    close_session(&job.session);
    return status;
}
