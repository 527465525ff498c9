/* SPDX-License-Identifier: Apache-2.0 */
#include "records/labels.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

struct change {
        struct lamina_label label;
        size_t order;
};

int labels_check(const struct lamina_label *labels, size_t n_labels)
{
        if (n_labels > 0 && !labels)
                return error_set(-EINVAL, "the labels are NULL");

        for (size_t i = 0; i < n_labels; i++) {
                const char *key = labels[i].key, *value = labels[i].value ?: "";

                if (!key || !*key)
                        return error_set(-EINVAL, "a label has no key");
                if (strlen(key) + strlen(value) > LAMINA_LABEL_MAX)
                        return error_set(-EINVAL, "label \"%.64s\" is longer than %d bytes", key,
                                         LAMINA_LABEL_MAX);
                if (!text_is_plain(key))
                        return error_set(-EINVAL,
                                         "label key \"%.256s\" has a control character or is not UTF-8", key);
                if (!text_is_utf8(value))
                        return error_set(-EINVAL, "the value of label \"%.256s\" is not UTF-8", key);
        }
        return 0;
}

static bool next_label(struct bytes labels, size_t *at, struct lamina_label *ret)
{
        const char *text = labels.data;

        if (*at >= labels.size)
                return false;
        ret->key = text + *at;
        *at += strlen(ret->key) + 1;

        if (*at >= labels.size)
                return false;
        ret->value = text + *at;
        *at += strlen(ret->value) + 1;
        return true;
}

const char *labels_find(struct bytes labels, const char *key)
{
        struct lamina_label label;

        for (size_t at = 0; next_label(labels, &at, &label);)
                if (strcmp(label.key, key) == 0)
                        return label.value;
        return NULL;
}

const struct lamina_label *labels_last_change(const struct lamina_label *changes, size_t n_changes,
                                              const char *key)
{
        for (size_t i = n_changes; i > 0; i--)
                if (strcmp(changes[i - 1].key, key) == 0)
                        return &changes[i - 1];
        return NULL;
}

static size_t count_labels(struct bytes labels)
{
        struct lamina_label label;
        size_t n = 0;

        for (size_t at = 0; next_label(labels, &at, &label);)
                n++;
        return n;
}

static int compare_changes(const void *left, const void *right)
{
        const struct change *a = left, *b = right;

        return strcmp(a->label.key, b->label.key) ?: (a->order > b->order) - (a->order < b->order);
}

int labels_merge(struct bytes base, const struct lamina_label *changes, size_t n_changes, void **ret,
                 size_t *ret_size)
{
        _cleanup_free_ struct change *all = NULL;
        size_t n = 0, kept = 0, size = 0;
        char *text = NULL, *end;
        int r;

        r = labels_check(changes, n_changes);
        if (r < 0)
                return r;

        all = calloc(count_labels(base) + n_changes + 1, sizeof(*all));
        if (!all)
                return error_oom();

        for (size_t at = 0; next_label(base, &at, &all[n].label); n++)
                all[n].order = n;
        for (size_t i = 0; i < n_changes; i++, n++)
                all[n] = (struct change){ changes[i], n };
        qsort(all, n, sizeof(*all), compare_changes);

        for (size_t i = 0; i < n; i++)
                if (all[i].label.value &&
                    (i + 1 == n || strcmp(all[i].label.key, all[i + 1].label.key) != 0)) {
                        size += strlen(all[i].label.key) + strlen(all[i].label.value) + 2;
                        all[kept++] = all[i];
                }

        if (size > (size_t) LAMINA_LABELS_MAX)
                return error_set(-E2BIG, "the labels take more than %d bytes", LAMINA_LABELS_MAX);

        if (size > 0) {
                end = text = malloc(size);
                if (!text)
                        return error_oom();
                for (size_t i = 0; i < kept; i++)
                        end = stpcpy(stpcpy(end, all[i].label.key) + 1, all[i].label.value) + 1;
        }

        *ret = text;
        *ret_size = size;
        return 0;
}

size_t labels_copy_fitting(struct bytes labels, char *buffer, size_t room)
{
        struct lamina_label label;
        size_t size = 0;

        for (size_t start = 0, at = 0; next_label(labels, &at, &label); start = at)
                if (at - start <= room - size) {
                        memcpy(buffer + size, label.key, at - start);
                        size += at - start;
                }
        return size;
}

int labels_unpack(struct bytes labels, struct lamina_label **ret, size_t *ret_n)
{
        size_t n = count_labels(labels), at = 0;
        struct lamina_label *array = calloc(1, (n + 1) * sizeof(*array) + labels.size);

        if (!array)
                return error_oom();

        if (labels.size > 0)
                labels.data = memcpy(array + n + 1, labels.data, labels.size);
        for (size_t i = 0; i < n; i++)
                next_label(labels, &at, &array[i]);

        *ret = array;
        *ret_n = n;
        return 0;
}
