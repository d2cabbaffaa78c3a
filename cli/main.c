/* Parses the command line, and runs the chosen subcommand. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli.h"

typedef struct command {
    const char *name;
    command_function *run;
    plain_command_function *run_plain; /* in place of `run` */
    const char *options;               /* its own options, as their letters in `all_options` */
    const char *summary, *help;
    annotation_use annotation_use;
} command;

#define TRANSFORM_HELP                                                                             \
    "  --transform KIND  train (random resized crop and flip), eval (resize and centre crop) or\n" \
    "                    letterbox (the whole image) [train; letterbox with annotations]\n"        \
    "  --size PIXELS     the side of each image [224]\n"                                           \
    "  --seed NUMBER     for the shuffle and the crops [0]\n"

static const command commands[] = {
    {.name = "inspect",
     .run = run_inspect,
     .options = "",
     .summary = "show the rows, the columns, the classes and what was guessed",
     .help = ""},
    {.name = "bench",
     .run = run_bench,
     .options = "cTsSbtd",
     .summary = "measure throughput, and show where the time goes",
     .help = TRANSFORM_HELP "  --batch-size ROWS [256]\n"
                            "  --threads COUNT   [the CPUs available]\n"
                            "  --seconds TIME    how long to run [5]\n"},
    {.name = "check",
     .run = run_check,
     .options = "c",
     .summary = "decode every image or .npy array, or parse every line, and list the bad ones",
     .annotation_use = CHECKS_EVERYTHING,
     .help = ""},
    {.name = "preview",
     .run = run_preview,
     .options = "cTsSno",
     .summary = "write a contact sheet of what the model will see",
     .annotation_use = DRAWS_SHAPES,
     .help = "  -o, --output FILE the PNG to write [preview.png]\n"
             "  --count IMAGES    how many to show [32]\n" TRANSFORM_HELP},
    {.name = "index",
     .run = run_index,
     .options = "t",
     .summary = "index the files now, so that training starts sooner",
     .help = "  --threads COUNT   [the CPUs available]\n"},
    {.name = "cache",
     .run_plain = run_cache,
     .options = "Cku",
     .summary = "list what the cache folder holds, for all datasets or for those under each PATH",
     .help = "  --key KEY         only the rows that are kept under this key\n"
             "  --unused DAYS     only what nothing has used for this long\n"
             "  --clear           delete what is listed\n"},
};

enum { COMMAND_COUNT = sizeof commands / sizeof commands[0] };

static const struct option all_options[] = {
    {"help", no_argument, NULL, 'h'},
    {"json", no_argument, NULL, 'j'},
    {"format", required_argument, NULL, 'f'},
    {"column", required_argument, NULL, 'c'},
    {"transform", required_argument, NULL, 'T'},
    {"size", required_argument, NULL, 's'},
    {"seed", required_argument, NULL, 'S'},
    {"batch-size", required_argument, NULL, 'b'},
    {"threads", required_argument, NULL, 't'},
    {"seconds", required_argument, NULL, 'd'},
    {"count", required_argument, NULL, 'n'},
    {"output", required_argument, NULL, 'o'},
    {"delimiter", required_argument, NULL, 'D'},
    {"decimal", required_argument, NULL, 'P'},
    {"encoding", required_argument, NULL, 'E'},
    {"skip-rows", required_argument, NULL, 'K'},
    {"header", required_argument, NULL, 'H'},
    {"dtype", required_argument, NULL, 'Y'},
    {"length", required_argument, NULL, 'L'},
    {"overlap", required_argument, NULL, 'V'},
    {"eos", required_argument, NULL, 'Z'},
    {"annotations", required_argument, NULL, 'A'},
    {"keypoints", required_argument, NULL, 'N'},
    {"clear", no_argument, NULL, 'C'},
    {"key", required_argument, NULL, 'k'},
    {"unused", required_argument, NULL, 'u'},
    {0},
};

static void print_overview(FILE *stream) {
    fputs("Usage: feedline COMMAND PATH... [OPTION...]\n\n"
          "A PATH is a folder, a file or a pattern in quotes: of images, Parquet, CSV, tar "
          "shards,\n"
          "JSON, text or tokens, local or at s3://, gs://, hf:// or http(s)://.\n\nCommands:\n",
          stream);
    for (int i = 0; i < COMMAND_COUNT; i++)
        fprintf(stream, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\nEach takes --json and --help; `feedline --version` prints the version.\n"
          "The exit status is 0 on success, 1 for bad data and 2 for any other trouble.\n",
          stream);
}

typedef struct format_list {
    char text[512];
} format_list;

/* Returns a list such as "images, parquet, csv or tar". */
static format_list list_formats(void) {
    format_list list = {""};
    for (int i = 0; offered_format(i); i++) {
        const char *separator = offered_format(i + 1) ? ", " : " or ";
        size_t used = strlen(list.text);
        snprintf(list.text + used, sizeof list.text - used, "%s%s", i == 0 ? "" : separator,
                 offered_format(i));
    }
    return list;
}

static void print_help(const command *chosen) {
    printf("Usage: feedline %s %s [OPTION...]\n\nThis will %s.\n\nOptions:\n%s", chosen->name,
           chosen->run_plain ? "[PATH...]" : "PATH...", chosen->summary, chosen->help);
    if (strchr(chosen->options, 'c'))
        puts("  --column NAME     of the images, or of their paths or URLs [guessed]");
    if (!chosen->run_plain)
        printf("  --format KIND     %s [from the files' names]\n"
               "  --delimiter CHAR, --decimal CHAR, --encoding NAME, --skip-rows LINES, --header "
               "yes|no\n"
               "                    of CSV files [guessed]\n"
               "  --length TOKENS, --overlap TOKENS, --eos TOKEN, --dtype TYPE\n"
               "                    of token files, as in read_tokens\n"
               "  --annotations PATH\n"
               "                    a COCO JSON file, or a folder of YOLO label files\n"
               "  --keypoints COUNT in each line of YOLO pose labels\n",
               list_formats().text);
    puts("  --json            print the result as JSON\n"
         "  -h, --help        print this");
}

static fl_status parse_number(const char *option, int64_t low, int64_t high, int64_t *out,
                              fl_error *error) {
    char *end;
    errno = 0;
    *out = strtoll(optarg, &end, 10);
    if (end == optarg || *end != '\0' || errno != 0 || *out < low || *out > high)
        return fail(error, FL_ERROR_ARGUMENT,
                    "--%s must be a whole number from %lld to %lld, not \"%s\"", option,
                    (long long)low, (long long)high, optarg);
    return FL_OK;
}

static fl_status parse_format(const char **out, fl_error *error) {
    *out = optarg;
    for (int i = 0; offered_format(i); i++)
        if (strcmp(optarg, offered_format(i)) == 0)
            return FL_OK;
    return fail(error, FL_ERROR_ARGUMENT, "--format must be %s, not \"%s\"", list_formats().text,
                optarg);
}

static fl_status parse_value(int letter, const char *option, settings *out, fl_error *error) {
    char *end;
    switch (letter) {
    case 's': return parse_number(option, 1, 4096, &out->size, error);
    case 'S': return parse_number(option, 0, INT64_MAX, &out->seed, error);
    case 'b': return parse_number(option, 1, INT32_MAX, &out->batch_size, error);
    case 't': return parse_number(option, 1, 1024, &out->threads, error);
    case 'n': return parse_number(option, 1, 1024, &out->count, error);
    case 'u': return parse_number(option, 0, INT32_MAX, &out->unused_days, error);
    case 'C': out->clear = true; return FL_OK;
    case 'k': out->key = optarg; return FL_OK;
    case 'o': out->output = optarg; return FL_OK;
    case 'c': out->column = optarg; return FL_OK;
    case 'D': out->csv.delimiter = strcmp(optarg, "\\t") == 0 ? "\t" : optarg; return FL_OK;
    case 'P': out->csv.decimal = optarg; return FL_OK;
    case 'E': out->csv.encoding = optarg; return FL_OK;
    case 'K': return parse_number(option, 0, INT32_MAX, &out->csv.skip_rows, error);
    case 'Y': out->tokens.dtype = optarg; return FL_OK;
    case 'L': return parse_number(option, 1, INT32_MAX, &out->tokens.length, error);
    case 'V': return parse_number(option, 0, INT32_MAX, &out->tokens.overlap, error);
    case 'Z': return parse_number(option, 0, INT64_MAX, &out->tokens.eos, error);
    case 'A': out->annotations.path = optarg; return FL_OK;
    case 'N': return parse_number(option, 1, INT32_MAX, &out->annotations.keypoints, error);
    case 'H':
        out->csv.header = strcmp(optarg, "yes") == 0;
        if (out->csv.header || strcmp(optarg, "no") == 0)
            return FL_OK;
        return fail(error, FL_ERROR_ARGUMENT, "--header must be yes or no, not \"%s\"", optarg);
    case 'f': return parse_format(&out->format, error);
    case 'd':
        out->seconds = strtod(optarg, &end);
        if (*end == '\0' && out->seconds > 0)
            return FL_OK;
        return fail(error, FL_ERROR_ARGUMENT, "--seconds must be positive, not \"%s\"", optarg);
    default:
        out->transform = optarg;
        if (strcmp(optarg, "train") == 0 || strcmp(optarg, "eval") == 0 ||
            strcmp(optarg, "letterbox") == 0)
            return FL_OK;
        return fail(error, FL_ERROR_ARGUMENT,
                    "--transform must be train, eval or letterbox, not \"%s\"", optarg);
    }
}

static const char *option_name(int letter) {
    const struct option *option = all_options;
    while (option->val != letter)
        option++;
    return option->name;
}

/* Returns FL_END if the user asked for help. */
static fl_status parse_options(const command *chosen, int count, char **words, settings *out,
                               fl_error *error) {
    for (int letter; (letter = getopt_long(count, words, ":ho:", all_options, NULL)) != -1;) {
        if (letter == 'h')
            return FL_END;
        if (letter == ':' || letter == '?')
            return fail(error, FL_ERROR_ARGUMENT, "%s %s; see `feedline %s --help`",
                        words[optind - 1], letter == ':' ? "needs a value" : "is not an option",
                        chosen->name);
        if (letter == 'j')
            out->json = true;
        else if ((!chosen->run_plain && strchr("fDPEKHYLVZAN", letter)) ||
                 strchr(chosen->options, letter))
            TRY(parse_value(letter, option_name(letter), out, error));
        else
            return fail(error, FL_ERROR_ARGUMENT, "--%s is not an option of %s",
                        option_name(letter), chosen->name);
    }
    if (optind == count && !chosen->run_plain)
        return fail(error, FL_ERROR_ARGUMENT, "give a PATH; see `feedline %s --help`",
                    chosen->name);
    return FL_OK;
}

static fl_status refuse_overwriting(fl_names paths, const char *output, fl_error *error) {
    struct stat target, input;
    for (size_t i = 0; i < paths.count && stat(output, &target) == 0; i++)
        if (stat(paths.items[i], &input) == 0 && input.st_dev == target.st_dev &&
            input.st_ino == target.st_ino)
            return fail(error, FL_ERROR_ARGUMENT, "%s is both the input and the output", output);
    return FL_OK;
}

static fl_status open_and_run(const command *chosen, fl_names paths, settings *given,
                              fl_error *error) {
    if (strchr(chosen->options, 'o'))
        TRY(refuse_overwriting(paths, given->output, error));
    given->checks_arrays = chosen->run == run_check && names_arrays(paths, given);
    fl_dataset *dataset = NULL;
    fl_status status = open_dataset(paths, given, &dataset, error);
    if (status == FL_OK && strchr(chosen->options, 'c') && !reads_annotations(given) &&
        (chosen->run == run_preview || !reads_plain_rows(given)))
        status = keep_images(&dataset, given->column, error);
    if (status == FL_OK)
        status = chosen->run(dataset, given, error);
    fl_dataset_release(dataset);
    return status;
}

static int run_command(const command *chosen, int count, char **words) {
    settings given = {.output = "preview.png",
                      .csv = {.header = FL_AUTO, .skip_rows = FL_AUTO},
                      .tokens = {.length = FL_AUTO, .overlap = FL_AUTO, .eos = FL_AUTO},
                      .annotations = {.keypoints = FL_AUTO, .use = chosen->annotation_use},
                      .size = 224,
                      .batch_size = 256,
                      .threads = FL_AUTO,
                      .count = 32,
                      .seconds = 5};
    fl_error error;
    fl_status status = parse_options(chosen, count, words, &given, &error);
    if (status == FL_END) {
        print_help(chosen);
        return EXIT_SUCCESS;
    }
    fl_names paths = {(const char *const *)words + optind, (size_t)(count - optind)};
    if (status == FL_OK)
        status = chosen->run_plain ? chosen->run_plain(paths, &given, &error)
                                   : open_and_run(chosen, paths, &given, &error);
    if (fflush(stdout) != 0)
        status = fail(&error, FL_ERROR_IO, "cannot write the result: %s", strerror(errno));
    if (status == FL_OK || status == FL_END)
        return status == FL_OK ? EXIT_SUCCESS : EXIT_BAD_DATA;
    print_message("error", error.message);
    return error.row >= 0 || status == FL_ERROR_DATA ? EXIT_BAD_DATA : EXIT_TROUBLE;
}

int main(int count, char **words) {
    /* The Python package's launcher sets these variables, to reach botocore and google-auth. */
    if (fl_set_credential_helper(getenv("FEEDLINE_CREDENTIAL_HELPER"), NULL) != FL_OK ||
        fl_set_google_token_helper(getenv("FEEDLINE_GOOGLE_TOKEN_HELPER"), NULL) != FL_OK)
        return EXIT_TROUBLE;
    const char *first = count > 1 ? words[1] : "";
    for (int i = 0; i < COMMAND_COUNT; i++)
        if (strcmp(first, commands[i].name) == 0)
            return run_command(&commands[i], count - 1, words + 1);
    if (strcmp(first, "--version") == 0) {
        printf("feedline %s\n", fl_version());
        return EXIT_SUCCESS;
    }
    bool asked =
        strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0;
    if (!asked && count > 1) {
        fl_error error;
        fail(&error, FL_ERROR_ARGUMENT, "there is no command \"%s\"", first);
        print_message("error", error.message);
    }
    print_overview(asked ? stdout : stderr);
    return asked ? EXIT_SUCCESS : EXIT_TROUBLE;
}
