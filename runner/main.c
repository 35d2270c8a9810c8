#include "cli/cli.h"

static const command commands[] = {
    {.name = "inspect",
     .operands = "BUNDLE",
     .summary = "Show the inputs, outputs and memory needs of a bundle",
     .details = "'tenon compile' makes a bundle from a model.",
     .options = INSPECT_OPTIONS & ~OPTION_BIT(OPTION_DUMP),
     .library_groups = TENON_OPTIONS_KEY | TENON_OPTIONS_LIMITS,
     .run = inspect_command},
    {.name = "run",
     .operands = "BUNDLE INPUT...",
     .summary = "Run a bundle on arrays",
     .details = "Give inputs in the model's order, or as NAME=FILE. Each is a .npy of the input's type and shape. A "
                "folder, or a .npy with one extra leading axis, is many samples.",
     .takes_inputs = true,
     .options = RUN_OPTIONS,
     .library_groups = TENON_OPTIONS_KEY | TENON_OPTIONS_LIMITS,
     .run = run_command},
    {.name = "bench",
     .operands = "BUNDLE [INPUT...]",
     .summary = "Time a bundle",
     .details = BENCH_DETAILS,
     .takes_inputs = true,
     .options = BENCH_OPTIONS,
     .library_groups = TENON_OPTIONS_KEY | TENON_OPTIONS_LIMITS,
     .run = bench_command},
};

const program this_program = {
    .name = "tenon-run",
    .summary = "Runs the bundles that 'tenon compile' makes, on .npy files.",
    .example = "  tenon-run run model.tenon input.npy --output-dir results\n",
    .commands = commands,
    .command_count = TN_COUNT(commands),
};

int main(int argc, char **argv)
{
    return run_program(argv + (argc > 0));
}
