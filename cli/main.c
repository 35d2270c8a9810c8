#include "cli/pictures.h"

#define MODEL_FORMS "a .onnx, .tflite, .h5, .hdf5 or .keras file, or a folder, .tar.gz or .zip that holds exactly one"

static const command commands[] = {
    {.name = "inspect",
     .operands = "FILE",
     .summary = "Show the inputs, outputs, layers and memory needs of a model or a bundle",
     .details = "FILE is a bundle, " MODEL_FORMS ". Layers that Tenon cannot run are marked.",
     .options = OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_DUMP),
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_TARGET | BUNDLE_GROUPS,
     .run = inspect_command},
    {.name = "compile",
     .operands = "MODEL... -o OUT.tenon",
     .summary = "Compile Keras, TFLite or ONNX models into a bundle",
     .details = "MODEL is " MODEL_FORMS ". The bundle runs on any CPU that the runtime supports.",
     .takes_more_files = true,
     .options = OPTION_BIT(OPTION_OUTPUT),
     .required_options = OPTION_BIT(OPTION_OUTPUT),
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_QUANTIZE | TENON_OPTIONS_CONFIG | TENON_OPTIONS_BATCH |
                       TENON_OPTIONS_TARGET | TENON_OPTIONS_BUNDLE | TENON_OPTIONS_KEY | TENON_OPTIONS_LIMITS,
     .run = compile_command},
    {.name = "emit-c",
     .operands = "MODEL -o DIR",
     .summary = "Compile a model to plain C99 for a microcontroller",
     .details = "MODEL is " MODEL_FORMS ". DIR gets a header and a source file that need no flags, heap, operating "
                "system or libm. The header says how to call the model.",
     .options = OPTION_BIT(OPTION_OUTPUT),
     .required_options = OPTION_BIT(OPTION_OUTPUT),
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_QUANTIZE | TENON_OPTIONS_CONFIG | TENON_OPTIONS_TARGET |
                       TENON_OPTIONS_C | TENON_OPTIONS_LIMITS,
     .run = emit_c_command},
    {.name = "combine",
     .operands = "BUNDLE... -o OUT.tenon",
     .summary = "Pack the models of several bundles into one",
     .details = "A key opens the bundles that are encrypted, and encrypts the result.",
     .takes_more_files = true,
     .options = OPTION_BIT(OPTION_OUTPUT),
     .required_options = OPTION_BIT(OPTION_OUTPUT),
     .library_groups = TENON_OPTIONS_BUNDLE | TENON_OPTIONS_KEY | TENON_OPTIONS_LIMITS,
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
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_ONNX | TENON_OPTIONS_LIMITS,
     .run = convert_command},
    {.name = "quantize",
     .operands = "MODEL -o OUT.onnx [--calibration PATH]",
     .summary = "Quantise a float model, and write it as QDQ ONNX",
     .details =
         "MODEL is " MODEL_FORMS
         ". About 100 typical samples are enough for calibration. --weights, and --activations dynamic, need none.",
     .options = OPTION_BIT(OPTION_OUTPUT) | OPTION_BIT(OPTION_RANGES_OUT),
     .required_options = OPTION_BIT(OPTION_OUTPUT),
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_QUANTIZE | TENON_OPTIONS_CONFIG | TENON_OPTIONS_ONNX |
                       TENON_OPTIONS_LIMITS,
     .run = quantize_command},
    {.name = "simulate",
     .operands = "FLOAT_MODEL QUANTISED INPUT...",
     .summary = "Compare a quantised model with its float original, layer by layer",
     .details =
         "QUANTISED is a model or, for outputs only, a bundle. Inputs are given as for 'run', and suit the float "
         "model, which the model options describe. By default, open sizes and preprocessing are those of QUANTISED. "
         "With --config, name no models: the file's model is quantised, and run on any inputs given, or else on its "
         "simulator images.",
     .takes_inputs = true,
     .takes_second_file = true,
     .options = OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_REPORT),
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_SIMULATE | TENON_OPTIONS_CONFIG | TENON_OPTIONS_QUANTIZE |
                       TENON_OPTIONS_RUN | BUNDLE_GROUPS,
     .run = simulate_command},
    {.name = "run",
     .operands = "FILE INPUT...",
     .summary = "Run a bundle or a model on arrays, tables, sounds or images",
     .details = "A model is compiled in memory first. Give inputs in the model's order, or as NAME=FILE. Each is a "
                ".npy or .npz file, a CSV table, a .wav file, a raw .bin file or, with preprocessing, an image. A "
                "folder is many samples, and so are the rows of an array or a table. One .npz can hold all the inputs, "
                "by name.",
     .takes_inputs = true,
     .options = RUN_OPTIONS | OPTION_BIT(OPTION_DRAW),
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_TARGET | TENON_OPTIONS_RUN | BUNDLE_GROUPS,
     .run = run_command},
    {.name = "bench",
     .operands = "FILE [INPUT...]",
     .summary = "Time a bundle or a model",
     .details = BENCH_DETAILS,
     .takes_inputs = true,
     .sizes_bundles = true,
     .options = BENCH_OPTIONS,
     .library_groups = TENON_OPTIONS_MODEL | TENON_OPTIONS_TARGET | TENON_OPTIONS_RUN | BUNDLE_GROUPS,
     .run = bench_command},
    {.name = "operators",
     .operands = "",
     .summary = "List the Keras layers and the TFLite and ONNX operators that Tenon reads",
     .details = "The text is Markdown. To learn whether one model is supported, use 'inspect'.",
     .takes_no_file = true,
     .options = OPTION_BIT(OPTION_JSON),
     .run = operators_command},
    {.name = "completion",
     .operands = "SHELL",
     .summary = "Print the completion script for bash, zsh or fish",
     .details = "To load it into the running shell, use 'source <(tenon completion bash)', the same with zsh, or "
                "'tenon completion fish | source'.",
     .run = completion_command},
    {.name = "manual",
     .operands = "",
     .summary = "Print the man page",
     .details = "The text is roff. To read it, use 'tenon manual | man -l -'.",
     .takes_no_file = true,
     .run = manual_command},
};

const program this_program = {
    .name = "tenon",
    .summary = "Tenon compiles neural networks for edge devices, and runs them.",
    .example = "  tenon compile model.h5 -o model.tenon --preprocess yolo\n"
               "  tenon run model.tenon photo.jpg\n",
    .commands = commands,
    .command_count = TN_COUNT(commands),
    .option_at = tn_option_at,
    .compile = tenon_compile,
    .decoders = &tn_library_decoders,
    .painter = &picture_painter,
};

int main(int argc, char **argv)
{
    return run_program(argv + (argc > 0));
}
