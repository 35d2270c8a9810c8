#include "cli/cli.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <string.h>

enum {
    EXIT_OK = 0,
    EXIT_BAD_INPUT = 1,
    EXIT_BAD_USAGE = 2
};

#define MODEL_FORMS "a .onnx, .tflite, .h5, .hdf5 or .keras file, or a folder, .tar.gz or .zip that holds exactly one"
#define RUN_OPTIONS (OPTION_BIT(OPTION_THREADS) | OPTION_BIT(OPTION_ISA) | OPTION_BIT(OPTION_MODEL_ID))

static const command commands[] = {
    {.name = "inspect",
     .operands = "FILE",
     .summary = "Show the inputs, outputs, layers and memory needs of a model or a bundle",
     .details = "FILE is a bundle, " MODEL_FORMS ". Layers that Tenon cannot run are marked.",
     .options = OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_DUMP) | OPTION_BIT(OPTION_MODEL_ID),
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_KEY,
     .run = inspect_command},
    {.name = "compile",
     .operands = "MODEL... -o OUT.tenon",
     .summary = "Compile Keras, TFLite or ONNX models into a bundle",
     .details = "MODEL is " MODEL_FORMS ". The bundle runs on any CPU that the runtime supports.",
     .takes_more_files = true,
     .options = OPTION_BIT(OPTION_OUTPUT),
     .required_options = OPTION_BIT(OPTION_OUTPUT),
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_QUANTIZE | TENON_OPTIONS_CONFIG | TENON_OPTIONS_BATCH |
                       TENON_OPTIONS_BUNDLE | TENON_OPTIONS_KEY,
     .run = compile_command},
    {.name = "combine",
     .operands = "BUNDLE... -o OUT.tenon",
     .summary = "Pack the models of several bundles into one",
     .details = "A key opens the bundles that are encrypted, and encrypts the result.",
     .takes_more_files = true,
     .options = OPTION_BIT(OPTION_OUTPUT),
     .required_options = OPTION_BIT(OPTION_OUTPUT),
     .library_groups = TENON_OPTIONS_BUNDLE | TENON_OPTIONS_KEY,
     .run = combine_command},
    {.name = "keygen",
     .operands = "-o FILE",
     .summary = "Make a key for encrypting bundles",
     .details = "Only its owner can read the file. An existing file is never replaced.",
     .takes_no_file = true,
     .options = OPTION_BIT(OPTION_OUTPUT),
     .required_options = OPTION_BIT(OPTION_OUTPUT),
     .run = keygen_command},
    {.name = "convert",
     .operands = "MODEL -o OUT.onnx",
     .summary = "Convert a Keras, TFLite or ONNX model to standard ONNX",
     .details = "MODEL is " MODEL_FORMS ". A quantised model is written as QDQ.",
     .options = OPTION_BIT(OPTION_OUTPUT),
     .required_options = OPTION_BIT(OPTION_OUTPUT),
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_ONNX,
     .run = convert_command},
    {.name = "quantize",
     .operands = "MODEL -o OUT.onnx --calibration PATH",
     .summary = "Quantise a float model to 8 bits, and write it as QDQ ONNX",
     .details = "MODEL is " MODEL_FORMS ". About 100 typical samples are enough for calibration.",
     .options = OPTION_BIT(OPTION_OUTPUT) | OPTION_BIT(OPTION_RANGES_OUT),
     .required_options = OPTION_BIT(OPTION_OUTPUT),
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_QUANTIZE | TENON_OPTIONS_CONFIG | TENON_OPTIONS_ONNX,
     .run = quantize_command},
    {.name = "simulate",
     .operands = "FLOAT_MODEL QUANTISED INPUT...",
     .summary = "Compare a quantised model with its float original, layer by layer",
     .details =
         "QUANTISED is a model or, for outputs only, a bundle. Inputs are given as for 'run', and suit the float "
         "model, which the model options describe. By default, images are preprocessed as QUANTISED says. With "
         "--config, name no models: the file's model is quantised, and run on any inputs given, or else on its "
         "simulator images.",
     .takes_inputs = true,
     .takes_second_file = true,
     .options = OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_REPORT),
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_SIMULATE | TENON_OPTIONS_CONFIG | TENON_OPTIONS_QUANTIZE |
                       TENON_OPTIONS_KEY,
     .run = simulate_command},
    {.name = "run",
     .operands = "FILE INPUT...",
     .summary = "Run a bundle or a model on arrays or images",
     .details =
         "A model is compiled in memory first. Give inputs in the model's order, or as NAME=FILE. Each is a .npy "
         "of the input's type and shape or, with preprocessing, a JPEG, PNG or BMP image. A folder, or a .npy "
         "with one extra leading axis, is many samples.",
     .takes_inputs = true,
     .options = OPTION_BIT(OPTION_OUTPUT_DIR) | OPTION_BIT(OPTION_LABELS) | RUN_OPTIONS,
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_KEY,
     .run = run_command},
    {.name = "bench",
     .operands = "FILE [INPUT...]",
     .summary = "Time a bundle or a model",
     .details = "Times warm runs, from the caller's input buffers to the caller's output buffers. Inputs are given as "
                "for 'run'; without them, fixed pseudo-random ones are used.",
     .takes_inputs = true,
     .options = OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_PROFILE) | OPTION_BIT(OPTION_RUNS) |
                OPTION_BIT(OPTION_TIME) | RUN_OPTIONS,
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_KEY,
     .run = bench_command},
    {.name = "operators",
     .operands = "",
     .summary = "List the Keras layers and the TFLite and ONNX operators that Tenon reads",
     .details = "The text is Markdown. To learn whether one model is supported, use 'inspect'.",
     .takes_no_file = true,
     .options = OPTION_BIT(OPTION_JSON),
     .run = operators_command},
};

static void print_overview(FILE *stream)
{
    (void)fputs("Usage: tenon COMMAND ...\n\nTenon compiles neural networks for edge devices, and runs them.\n\n"
                "Commands:\n",
                stream);
    for (size_t i = 0; i < COUNT(commands); i++)
        (void)fprintf(stream, "  %-9s %s\n", commands[i].name, commands[i].summary);
    (void)fputs("\nExample:\n"
                "  tenon compile model.h5 -o model.tenon --preprocess yolo\n"
                "  tenon run model.tenon photo.jpg\n\n"
                "'tenon COMMAND --help' lists a command's options, and 'tenon --version' gives the release.\n"
                "The exit status is 0 for success, 1 for a fault in the files or settings, and 2 for a malformed\n"
                "command line.\n",
                stream);
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int execute(const command *cmd, char **words)
{
    for (char **word = words; *word && strcmp(*word, "--") != 0; word++)
        if (is_help(*word)) {
            print_command_help(cmd);
            return EXIT_OK;
        }
    tenon_error error;
    arguments args = {0};
    tenon_status status = tenon_options_create(&args.library_options, &error);
    if (status == TENON_OK)
        status = parse_arguments(cmd, words, &args, &error);
    bool malformed = status == TENON_BAD_ARGUMENT;
    if (status == TENON_OK) {
        tenon_options_on_warning(args.library_options, print_warning, NULL);
        tenon_options_on_progress(args.library_options, print_progress, NULL);
        status = cmd->run(&args, &error);
    }
    tenon_options_destroy(args.library_options);
    if (status == TENON_OK)
        return EXIT_OK;
    print_message(status == TENON_INTERNAL_ERROR ? "internal error" : "error", error.message);
    if (malformed)
        (void)fprintf(stderr, "See 'tenon %s --help'.\n", cmd->name);
    return malformed ? EXIT_BAD_USAGE : EXIT_BAD_INPUT;
}

static int dispatch(char **words)
{
    if (!words[0]) {
        print_overview(stderr);
        return EXIT_BAD_USAGE;
    }
    if (strcmp(words[0], "--version") == 0) {
        printf("tenon %s\n", tenon_version());
        return EXIT_OK;
    }
    bool wants_help = is_help(words[0]) || strcmp(words[0], "help") == 0;
    if (wants_help && !words[1]) {
        print_overview(stdout);
        return EXIT_OK;
    }
    const char *name = words[wants_help];
    for (size_t i = 0; i < COUNT(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return execute(&commands[i], wants_help ? (char *[]){"--help", NULL} : words + 1);
    (void)fprintf(stderr, "tenon: error: there is no command '%s'\nSee 'tenon --help'.\n", name);
    return EXIT_BAD_USAGE;
}

int main(int argc, char **argv)
{
    (void)setlocale(LC_CTYPE, "C.UTF-8"); /* the encoding of names in models */
    (void)setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    (void)signal(SIGXFSZ, SIG_IGN); /* so that a file size limit is a failed write, which cleans up after itself */
    int exit_status = dispatch(argv + (argc > 0));
    if (fflush(stdout) == 0 && !ferror(stdout))
        return exit_status;
    (void)fprintf(stderr, "tenon: error: cannot write to standard output: %s\n", strerror(errno));
    return EXIT_BAD_INPUT;
}
