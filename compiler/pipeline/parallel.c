#include "compiler/pipeline/parallel.h"

#include "compiler/base/buffer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEFAULT_JOBS = 4, /* each holds a model and its calibration in memory */
    STACK_BYTES = 8 << 20 /* as on a main thread, for which the importers' nesting limits are set */
};

typedef struct outcome {
    bool finished;
    tenon_status status;
    tenon_error error;
    tn_buffer warnings, summaries; /* each ends with a zero byte */
} outcome;

typedef struct job_queue {
    tn_model_job *job;
    void *user;
    const tenon_options *options;
    outcome *outcomes;
    size_t count, next; /* `next` and each outcome's `finished` need the lock */
    pthread_mutex_t lock;
    pthread_cond_t changed;
} job_queue;

static void keep_message(void *user, const char *message)
{
    tn_buffer_append(user, message, strlen(message) + 1);
}

static void pass_on(const tn_buffer *messages, void (*report)(const tenon_options *, const char *),
                    const tenon_options *options)
{
    for (size_t at = 0; at < messages->size; at += strlen(messages->data + at) + 1)
        report(options, messages->data + at);
}

static void *work(void *argument)
{
    job_queue *c = argument;
    pthread_mutex_lock(&c->lock);
    while (c->next < c->count) {
        size_t index = c->next++;
        pthread_mutex_unlock(&c->lock);
        outcome *result = &c->outcomes[index];
        tenon_options options = *c->options;
        options.on_progress = NULL;
        options.on_warning = options.on_summary = keep_message;
        options.warning_user = &result->warnings;
        options.summary_user = &result->summaries;
        result->status = c->job(c->user, index, &options, &result->error);
        if (result->warnings.failed || result->summaries.failed)
            result->status = tn_out_of_memory(&result->error);
        pthread_mutex_lock(&c->lock);
        result->finished = true;
        if (result->status != TENON_OK)
            c->next = c->count;
        pthread_cond_signal(&c->changed);
    }
    pthread_mutex_unlock(&c->lock);
    return NULL;
}

/* Jobs start in order, so every one up to the first failure does finish. */
static tenon_status collect(job_queue *c, tenon_error *error)
{
    for (size_t i = 0; i < c->count; i++) {
        const outcome *result = &c->outcomes[i];
        tn_report_progress(c->options, "compiling models", i, c->count);
        pthread_mutex_lock(&c->lock);
        while (!result->finished)
            pthread_cond_wait(&c->changed, &c->lock);
        pthread_mutex_unlock(&c->lock);
        pass_on(&result->warnings, tn_report_warning, c->options);
        pass_on(&result->summaries, tn_report_summary, c->options);
        if (result->status != TENON_OK)
            return tn_fail(error, result->status, "%s", result->error.message);
    }
    tn_report_progress(c->options, "compiling models", c->count, c->count);
    return TENON_OK;
}

static tenon_status run_job_queue(job_queue *c, pthread_t *threads, size_t wanted, tenon_error *error)
{
    size_t started = 0;
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return tn_out_of_memory(error);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    while (started < wanted && pthread_create(&threads[started], &attributes, work, c) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    if (!started)
        work(c);
    tenon_status status = collect(c, error);
    while (started)
        pthread_join(threads[--started], NULL);
    return status;
}

static size_t thread_count(const tenon_options *options, size_t count)
{
    size_t cpus = tenon_default_threads(), by_default = cpus < MAX_DEFAULT_JOBS ? cpus : MAX_DEFAULT_JOBS;
    size_t wanted = options->jobs ? options->jobs : by_default;
    return wanted < count ? wanted : count;
}

tenon_status tn_run_model_jobs(tn_model_job *job, void *user, size_t count, const tenon_options *options,
                               tenon_error *error)
{
    if (count == 1) /* on this thread, so that each stage shows its progress */
        return job(user, 0, options, error);
    job_queue c = {.job = job,
                   .user = user,
                   .options = options,
                   .outcomes = calloc(count, sizeof(outcome)),
                   .count = count,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .changed = PTHREAD_COND_INITIALIZER};
    pthread_t *threads = calloc(count, sizeof *threads);
    tenon_status status = c.outcomes && threads ? run_job_queue(&c, threads, thread_count(options, count), error)
                                                : tn_out_of_memory(error);
    for (size_t i = 0; c.outcomes && i < count; i++) {
        tn_buffer_free(&c.outcomes[i].warnings);
        tn_buffer_free(&c.outcomes[i].summaries);
    }
    pthread_cond_destroy(&c.changed);
    pthread_mutex_destroy(&c.lock);
    free(threads);
    free(c.outcomes);
    return status;
}
