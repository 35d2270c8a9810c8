/* Makes the command's allocations fail, counting each piece of an arena as one.
 *
 * STARVE_AT=N fails the Nth, and with STARVE_ON set, all later ones too. Without it, standard error lists the first
 * allocation of each distinct call stack. The last line gives the command's status and the blocks never freed. */
#include "cli/cli.h"
#include "compiler/base/arena.h"

#include <errno.h>
#include <execinfo.h>
#include <json.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    STACK_DEPTH = 7, /* past the wrapper and helpers such as tn_builder_array, to the code that must cope */
    STACK_SLOTS = 1 << 16
};

static long fail_at;
static bool keeps_failing;
static atomic_long allocations, live_blocks;
static _Atomic uintptr_t stacks[STACK_SLOTS];
static int command_status = -1;

__attribute__((constructor)) static void start(void)
{
    const char *number = getenv("STARVE_AT");
    fail_at = number ? strtol(number, NULL, 10) : 0;
    keeps_failing = getenv("STARVE_ON") != NULL;
}

__attribute__((destructor)) static void report(void)
{
    (void)fprintf(stderr, "status %d, leaked %ld\n", command_status, atomic_load(&live_blocks));
}

static bool is_new_stack(void)
{
    void *frames[STACK_DEPTH];
    uintptr_t hash = 0;
    for (int i = backtrace(frames, STACK_DEPTH); i-- > 0;)
        hash = hash * 1000003 + (uintptr_t)frames[i];
    return atomic_exchange(&stacks[hash % (STACK_SLOTS - 1)], hash) != hash;
}

static bool fails(void)
{
    long number = ++allocations;
    if (!fail_at && is_new_stack())
        (void)fprintf(stderr, "site %ld\n", number);
    if (!fail_at || number < fail_at || (number > fail_at && !keeps_failing))
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    live_blocks += block != NULL;
    return block;
}

/* CMakeLists.txt diverts the first name of each line that starts with one of these macros. */
/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, bugprone-macro-parentheses) */
#define WRAP(name, type, parameters)                                                                                   \
    __typeof__(name) __real_##name, __wrap_##name;                                                                     \
    type __wrap_##name parameters
#define FALLIBLE(name, type, parameters, arguments)                                                                    \
    WRAP(name, type, parameters)                                                                                       \
    {                                                                                                                  \
        return fails() ? NULL : __real_##name arguments;                                                               \
    }
#define COMMAND(name)                                                                                                  \
    WRAP(name, tenon_status, (const arguments *args, tenon_error *error))                                              \
    {                                                                                                                  \
        tenon_status status = __real_##name(args, error);                                                              \
        command_status = (int)status;                                                                                  \
        return status;                                                                                                 \
    }

WRAP(malloc, void *, (size_t size))
{
    return fails() ? NULL : counted(__real_malloc(size));
}

WRAP(calloc, void *, (size_t count, size_t size))
{
    return fails() ? NULL : counted(__real_calloc(count, size));
}

WRAP(aligned_alloc, void *, (size_t alignment, size_t size))
{
    return fails() ? NULL : counted(__real_aligned_alloc(alignment, size));
}

WRAP(posix_memalign, int, (void **block, size_t alignment, size_t size))
{
    int fault = fails() ? ENOMEM : __real_posix_memalign(block, alignment, size);
    live_blocks += !fault;
    return fault;
}

WRAP(realloc, void *, (void *block, size_t size))
{
    void *moved = fails() ? NULL : __real_realloc(block, size);
    return block ? moved : counted(moved);
}

WRAP(realpath, char *, (const char *path, char *resolved))
{
    if (resolved)
        return __real_realpath(path, resolved);
    return fails() ? NULL : counted(__real_realpath(path, NULL));
}

WRAP(free, void, (void *block))
{
    live_blocks -= block != NULL;
    __real_free(block);
}

/* The linker cannot divert calls within arena.c, so each of its entry points is here. */
FALLIBLE(tn_arena_array, void *, (tn_arena * arena, size_t count, size_t size), (arena, count, size))
FALLIBLE(tn_arena_copy, void *, (tn_arena * arena, const void *data, size_t size), (arena, data, size))
FALLIBLE(tn_arena_string, char *, (tn_arena * arena, const char *text), (arena, text))
FALLIBLE(tn_arena_format_v, char *, (tn_arena * arena, const char *format, va_list list), (arena, format, list))

WRAP(tn_arena_format, char *, (tn_arena * arena, const char *format, ...))
{
    va_list list;
    va_start(list, format);
    char *text = __wrap_tn_arena_format_v(arena, format, list);
    va_end(list);
    return text;
}

WRAP(tn_arena_reserve, bool, (tn_arena * arena, void *items, size_t count, size_t *capacity, size_t size))
{
    return !fails() && __real_tn_arena_reserve(arena, items, count, capacity, size);
}

FALLIBLE(json_object_new_array, json_object *, (void), ())
FALLIBLE(json_object_new_object, json_object *, (void), ())
FALLIBLE(json_object_new_boolean, json_object *, (json_bool flag), (flag))
FALLIBLE(json_object_new_double_s, json_object *, (double number, const char *text), (number, text))
FALLIBLE(json_object_new_int, json_object *, (int32_t number), (number))
FALLIBLE(json_object_new_int64, json_object *, (int64_t number), (number))
FALLIBLE(json_object_new_uint64, json_object *, (uint64_t number), (number))
FALLIBLE(json_object_new_string, json_object *, (const char *text), (text))
FALLIBLE(json_object_to_json_string_ext, const char *, (json_object * value, int style), (value, style))
FALLIBLE(json_tokener_new, json_tokener *, (void), ())
FALLIBLE(json_tokener_new_ex, json_tokener *, (int depth), (depth))

COMMAND(inspect_command)
COMMAND(compile_command)
COMMAND(combine_command)
COMMAND(convert_command)
COMMAND(emit_c_command)
COMMAND(quantize_command)
COMMAND(simulate_command)
COMMAND(run_command)
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, bugprone-macro-parentheses) */
