/* Two shuffled epochs of training crops from a folder of images.
 *
 *     cc train.c $(pkg-config --cflags --libs feedline) -o train && ./train imagenet/train
 */
#include <feedline.h>
#include <stdio.h>
#include <stdlib.h>

static fl_error error;

static fl_status check(fl_status status) {
    if (status != FL_OK && status != FL_END) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
    return status;
}

static fl_dataset *transform(fl_dataset *dataset, const char *name, const char *arguments) {
    fl_step *step = NULL;
    fl_dataset *result = NULL;
    check(fl_step_create(name, arguments, &step, &error));
    check(fl_dataset_transform(dataset, "image", step, NULL, &result, &error));
    fl_step_release(step);
    fl_dataset_release(dataset);
    return result;
}

static void train_one_epoch(fl_loader *loader) {
    long long epoch = fl_loader_epoch(loader), seen = 0;
    fl_iterator *iterator = NULL;
    check(fl_loader_iterate(loader, &iterator, &error));
    for (fl_batch *batch = NULL; check(fl_iterator_next(iterator, -1, &batch, &error)) == FL_OK;) {
        fl_array images; /* float32, shaped (rows, 3, 224, 224) */
        if (fl_batch_array(batch, fl_batch_find(batch, "image"), &images))
            seen += images.shape[0];
        fl_batch_release(batch);
    }
    fl_iterator_release(iterator);
    printf("epoch %lld: %lld images\n", epoch, seen);
}

int main(int count, char **words) {
    if (count != 2) {
        fputs("Usage: train FOLDER\n", stderr);
        return EXIT_FAILURE;
    }
    const char *folder = words[1];
    fl_dataset *train = NULL;
    check(fl_read_images((fl_names){&folder, 1}, NULL, &train, &error));
    train = transform(train, "RandomResizedCrop", "{\"size\": 224}");
    train = transform(train, "RandomHorizontalFlip", NULL);
    train = transform(train, "Normalize",
                      "{\"mean\": [0.485, 0.456, 0.406], \"std\": [0.229, 0.224, 0.225]}");

    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 64;
    options.shuffle = FL_SHUFFLE_AUTO;
    fl_loader *loader = NULL;
    check(fl_loader_create(train, &options, &loader, &error));
    fl_dataset_release(train);
    for (int epoch = 0; epoch < 2; epoch++)
        train_one_epoch(loader);

    char *json = NULL, *report = NULL;
    check(fl_loader_stats(loader, &json, &report, &error));
    puts(report);
    fl_free(json);
    fl_free(report);
    fl_loader_release(loader);
    return EXIT_SUCCESS;
}
