#include "cli/session.h"
#include "cli/summary.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct run_job {
    session session;
    labels labels;
    tenon_npy_writer **writers; /* one per output; NULL without --output-dir */
} run_job;

/* With its missing parents. If a file is in the way, writing into the folder reports that. */
static tenon_status make_folder(const char *path, tenon_error *error)
{
    char *prefix = strdup(path);
    if (!prefix)
        return out_of_memory(error);
    tenon_status status = TENON_OK;
    for (size_t end = 1; path[end - 1] && status == TENON_OK; end++) {
        if (path[end] && path[end] != '/')
            continue;
        prefix[end] = '\0';
        if (mkdir(prefix, 0777) != 0 && errno != EEXIST)
            status = fail(error, TENON_IO_ERROR, "cannot create the folder '%s': %s", path, strerror(errno));
        prefix[end] = path[end];
    }
    free(prefix);
    return status;
}

static tenon_status create_writers(run_job *job, const char *folder, tenon_error *error)
{
    const session *s = &job->session;
    job->writers = calloc(s->info->output_count + 1, sizeof(tenon_npy_writer *));
    if (!job->writers)
        return out_of_memory(error);
    TRY(make_folder(folder, error));
    for (size_t i = 0; i < s->info->output_count; i++) {
        const tenon_port *port = tenon_model_output(s->model, i);
        uint32_t stacked = s->batch != NULL;
        int64_t dims[TENON_MAX_RANK + 1] = {(int64_t)s->sample_count};
        memcpy(dims + stacked, port->dims, sizeof port->dims);
        char path[PATH_MAX + 32]; /* make_folder has refused a longer folder */
        (void)snprintf(path, sizeof path, "%s/output_%zu.npy", folder, i);
        TRY(tenon_npy_create(path, port->dtype, port->rank + stacked, dims, &job->writers[i], error));
    }
    return TENON_OK;
}

static tenon_status commit_writers(run_job *job, tenon_error *error)
{
    for (size_t i = 0; job->writers && i < job->session.info->output_count; i++) {
        tenon_npy_writer *writer = job->writers[i];
        job->writers[i] = NULL;
        TRY(tenon_npy_commit(writer, error));
    }
    return TENON_OK;
}

static tenon_status run_sample(run_job *job, size_t index, tenon_error *error)
{
    session *s = &job->session;
    TRY(read_sample(s, index, error));
    TRY(run_model(s, error));
    bool summarize = !job->writers || job->labels.count;
    if (summarize && s->batch) {
        printf("%s", index ? "\n" : "");
        print_text(stdout, tenon_samples_name(s->batch, index), 0);
        putchar('\n');
    }
    for (size_t i = 0; i < s->info->output_count; i++) {
        const tenon_port *port = tenon_model_output(s->model, i);
        if (job->writers)
            TRY(tenon_npy_append(job->writers[i], s->outputs[i], port->bytes, error));
        if (summarize)
            print_output_summary(port, s->outputs[i], &job->labels);
    }
    if (!summarize)
        print_progress(NULL, "running", index + 1, s->sample_count);
    return TENON_OK;
}

static tenon_status run(run_job *job, const arguments *args, tenon_error *error)
{
    session *s = &job->session;
    TRY(open_model(s, args, error));
    TRY(start_instance(s, args, error));
    TRY(open_inputs(s, args, error));
    if (args->text[OPTION_LABELS])
        TRY(read_labels(args->text[OPTION_LABELS], s->model, &job->labels, error));
    if (args->text[OPTION_OUTPUT_DIR])
        TRY(create_writers(job, args->text[OPTION_OUTPUT_DIR], error));
    for (size_t index = 0; index < s->sample_count; index++)
        TRY(run_sample(job, index, error));
    return commit_writers(job, error);
}

tenon_status run_command(const arguments *args, tenon_error *error)
{
    run_job job = {0};
    tenon_status status = run(&job, args, error);
    for (size_t i = 0; job.writers && i < job.session.info->output_count; i++)
        tenon_npy_discard(job.writers[i]);
    free(job.writers);
    free_labels(&job.labels);
    close_session(&job.session);
    return status;
}
