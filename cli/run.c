#include "cli/pictures.h"
#include "cli/result_files.h"
#include "cli/summary.h"

typedef struct run_job {
    session session;
    labels labels;
    bool summarizes;
    tn_buffer text;
    tn_json_writer json; /* its text is NULL without --json */
    result_files *files; /* NULL without --output-dir */
    pictures *pictures;  /* NULL without --draw */
} run_job;

static tenon_status find_scene(const session *s, scene *shown, tenon_error *error)
{
    size_t input = image_input_index(s->model);
    shown->image = input < s->info->input_count ? tenon_samples_image(s->samples.inputs[input]) : NULL;
    return shown->image
               ? tenon_image_placement(shown->image, tenon_model_input(s->model, input), &shown->placement, error)
               : TENON_OK;
}

/* With the shape of the last run. Only the axes whose size the data decide stay bounded. */
static tenon_port last_output(const session *s, size_t index)
{
    tenon_port port = *tenon_model_output(s->model, index);
    port.bytes = tenon_output_shape(s->instance, s->model, index, port.dims);
    port.bounded_axes &= ~axes_of_inputs(s->model, &port);
    return port;
}

static void print_sample(const run_job *job, size_t index, const scene *shown)
{
    const session *s = &job->session;
    if (s->samples.many) {
        printf("%s", index ? "\n" : "");
        print_text(stdout, tenon_samples_name(s->samples.many, index), 0);
        putchar('\n');
    }
    for (size_t i = 0; i < s->info->output_count; i++) {
        tenon_port port = last_output(s, i);
        if (port.holds_boxes)
            print_boxes(&(box_list){&port, s->outputs[i], &job->labels.by_output[i], shown});
        else
            print_output_summary(&port, s->outputs[i], &job->labels.by_output[i]);
    }
}

static void put_sample(run_job *job, size_t index, const scene *shown)
{
    const session *s = &job->session;
    tn_json_writer *w = &job->json;
    tn_open_json(w, NULL, '{');
    if (s->info->input_count)
        tn_put_text(w, "file", tenon_samples_name(s->samples.many ? s->samples.many : s->samples.inputs[0], index));
    if (shown->image) {
        tn_put_count(w, "width", shown->image->width);
        tn_put_count(w, "height", shown->image->height);
    }
    for (size_t i = 0; i < s->info->output_count; i++) {
        tenon_port port = last_output(s, i);
        if (port.holds_boxes)
            put_boxes(w, &(box_list){&port, s->outputs[i], &job->labels.by_output[i], shown});
    }
    tn_open_json(w, "outputs", '[');
    for (size_t i = 0; i < s->info->output_count; i++) {
        tenon_port port = last_output(s, i);
        if (!port.holds_boxes)
            put_output_summary(w, &port, s->outputs[i], &job->labels.by_output[i]);
    }
    tn_close_json(w, ']');
    tn_close_json(w, '}');
}

static tenon_status run_sample(run_job *job, size_t index, tenon_error *error)
{
    session *s = &job->session;
    TN_TRY(read_sample(s, index, error));
    tenon_status status = run_model(s, error);
    if (status != TENON_OK)
        return s->samples.many ? tn_blame_file(status, tenon_samples_name(s->samples.many, index), error) : status;
    for (size_t i = 0; job->files && i < s->info->output_count; i++) {
        tenon_port port = *tenon_model_output(s->model, i);
        port.bytes = tenon_output_shape(s->instance, s->model, i, port.dims);
        TN_TRY(add_result(job->files, i, &port, s->outputs[i], error));
    }
    scene shown;
    TN_TRY(find_scene(s, &shown, error));
    if (job->pictures)
        TN_TRY(this_program.painter->draw(job->pictures, index, &shown, error));
    if (job->json.text)
        put_sample(job, index, &shown);
    if (job->summarizes)
        print_sample(job, index, &shown);
    else
        print_progress(NULL, "running", index + 1, s->samples.sample_count);
    return TENON_OK;
}

static tenon_status run(run_job *job, const arguments *args, tenon_error *error)
{
    session *s = &job->session;
    const char *folder = args->text[OPTION_OUTPUT_DIR];
    if (folder)
        TN_TRY(reserve_result_files(folder, args->options, error));
    args->options->boundary.decode.has_labels = args->text[OPTION_LABELS] != NULL;
    TN_TRY(open_model(s, args, error));
    TN_TRY(start_instance(s, args, error));
    TN_TRY(open_inputs(s, args, error));
    job->summarizes = !args->text[OPTION_JSON] && (!folder || args->text[OPTION_LABELS]);
    TN_TRY(read_labels(args->text[OPTION_LABELS], &args->options->limits, s->model, &job->labels, error));
    if (folder)
        TN_TRY(create_result_files(s, folder, &job->files, error));
    if (args->text[OPTION_DRAW])
        TN_TRY(this_program.painter->start(s, &job->labels, args->text[OPTION_DRAW], &job->pictures, error));
    if (args->text[OPTION_JSON]) {
        job->json.text = &job->text;
        tn_open_json(&job->json, NULL, '{');
        tn_open_json(&job->json, "samples", '[');
    }
    for (size_t index = 0; index < s->samples.sample_count; index++)
        TN_TRY(run_sample(job, index, error));
    if (job->pictures) /* first, since they may still be refused */
        TN_TRY(this_program.painter->commit(job->pictures, error));
    if (job->files)
        TN_TRY(commit_result_files(job->files, error));
    if (!job->json.text)
        return TENON_OK;
    tn_close_json(&job->json, ']');
    tn_close_json(&job->json, '}');
    return print_buffer(&job->text, error);
}

tenon_status run_command(const arguments *args, tenon_error *error)
{
    run_job job = {0};
    tenon_status status = run(&job, args, error);
    if (job.pictures)
        this_program.painter->free(job.pictures);
    tn_buffer_free(&job.text);
    free_result_files(job.files);
    free_labels(&job.labels);
    close_session(&job.session);
    return status;
}
