/* SPDX-License-Identifier: Apache-2.0 */
/* Manifests and base images through the C calls, and records as the first release leaves them. */
#include <fcntl.h>
#include <stdio.h>

#include "core/entry.h"
#include "support/layers.h"

#define CONFIG "{\"architecture\":\"s390x\",\"config\":{\"User\":\"app\"},\"rootfs\":{\"diff_ids\":[]}}"
#define INDEX "{\"manifests\":[]}"

static struct lamina_image_info image_stat(lamina_store *store, const char *ref)
{
        struct lamina_image_info info = { .struct_size = sizeof(info) };

        assert_ok(lamina_image_stat(store, ref, &info));
        return info;
}

static const char *manifest_for(const struct lamina_image_info *image)
{
        static char text[128];

        (void) snprintf(text, sizeof(text), "{\"config\":{\"digest\":\"%s\"}}", image->digest);
        return text;
}

static int add_manifest(lamina_store *store, uint64_t id, const char *manifest, const char *index,
                        const char *tag)
{
        const struct lamina_manifest_options options = {
                .struct_size = sizeof(options),
                .index = index,
                .index_size = index ? strlen(index) : 0,
                .repository = "example.com/app",
                .tags = (const char *const[]){ tag, NULL },
        };

        return lamina_image_add_manifest(store, id, manifest, strlen(manifest), &options);
}

/* Changes a tag as a release would that knows neither spellings nor provenance. */
static void rewrite_tag(lamina_store *store, const char *name, const char *new_name, slot_id image)
{
        ENTRY(tag);
        slot_id id;

        assert_ok(entry_find(store, SPACE_NAME, NULL, name, &tag));
        id = tag.view.id;
        assert_ok(entry_begin(store, id, OPERATION_UPDATE));
        assert_ok(entry_load(store, id, &tag));
        assert_ok(entry_link(store, id, 1, image, true));
        tag.record.name = new_name;
        tag.record.parent = image;
        assert_ok(entry_update(store, id, &tag.record, tag.view.flags));
        entry_unlink(store, id, 0);
        entry_end(store, id);
}

static void test_a_manifest_comes_back(void **state)
{
        struct scratch *scratch = *state;
        struct lamina_image_info image;
        _cleanup_free_ char *manifest = NULL, *index = NULL;
        char name[128];
        size_t size;

        scratch_import(scratch->store, "app", NULL);
        image = image_stat(scratch->store, "app");
        assert_ok(add_manifest(scratch->store, image.id, manifest_for(&image), INDEX, "pulled"));
        assert_string_equal(image_stat(scratch->store, "app").manifest_digest, "");

        image = image_stat(scratch->store, "pulled");
        assert_ok(lamina_image_manifest(scratch->store, image.manifest_digest, &manifest, &size));
        assert_ok(lamina_image_manifest(scratch->store, image.index_digest, &index, NULL));
        assert_string_equal(manifest, manifest_for(&image));
        assert_int_equal(size, strlen(manifest));
        assert_string_equal(index, INDEX);

        (void) snprintf(name, sizeof(name), "example.com/app@%s", image.index_digest);
        assert_int_equal(image_stat(scratch->store, name).id, image.id);
}

static void test_wrong_manifests(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        struct lamina_image_info image;
        char *text;

        scratch_import(store, "app", NULL);
        image = image_stat(store, "app");

        assert_fails(add_manifest(store, image.id, "{", NULL, "x"), -EBADMSG, "not valid JSON");
        assert_fails(add_manifest(store, image.id, "{}", NULL, "x"), -EINVAL, "image's config");
        assert_fails(add_manifest(store, image.id, manifest_for(&image), "{}", "x"), -EINVAL, "its index");
        assert_fails(add_manifest(store, image.id, manifest_for(&image), NULL, ""), -EINVAL, "empty");
        assert_fails(add_manifest(store, image.layer_id, manifest_for(&image), NULL, "x"), -ENOENT,
                     "no image");
        assert_fails(lamina_image_manifest(store, "latest", &text, NULL), -EINVAL, "a digest is");
        assert_fails(lamina_image_manifest(store, image.digest, &text, NULL), -ENOENT, "no image came as");
        assert_fails(lamina_push_index(store, NULL, "app", NULL, NULL), -EINVAL, "without images");

        assert_false(layer_exists(store, "x"));
        assert_string_equal(image_stat(store, image.digest).manifest_digest, "");
}

static void test_a_tag_that_the_first_release_moved(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        struct lamina_image_info image;

        scratch_import(store, "app", NULL);
        scratch_import(store, "other", NULL);
        image = image_stat(store, "app");
        assert_ok(add_manifest(store, image.id, manifest_for(&image), NULL, "pulled"));

        rewrite_tag(store, "pulled", "pulled", image_stat(store, "other").id);
        assert_string_equal(image_stat(store, "pulled").manifest_digest, "");
}

static void test_two_spellings_of_the_first_release(void **state)
{
        struct scratch *scratch = *state;
        uint64_t one, two, three;

        scratch_import(scratch->store, "app", NULL);
        scratch_import(scratch->store, "two", NULL);
        scratch_import(scratch->store, "three", NULL);
        one = image_stat(scratch->store, "app").id;
        two = image_stat(scratch->store, "two").id;
        three = image_stat(scratch->store, "three").id;
        rewrite_tag(scratch->store, "two", "app:latest", two);

        scratch_reopen(scratch);
        assert_int_equal(image_stat(scratch->store, "app").id, one);
        assert_int_equal(image_stat(scratch->store, "app:latest").id, two);

        assert_ok(lamina_tag(scratch->store, "three", "docker.io/library/app"));
        assert_int_equal(image_stat(scratch->store, "app").id, three);
        assert_int_equal(image_stat(scratch->store, "app:latest").id, three);
        assert_int_equal(scratch_status(scratch->store).n_tags, 2);
        assert_int_equal(scratch_status(scratch->store).n_images, 3);
}

static size_t count_labels(lamina_store *store, uint64_t id)
{
        _cleanup_free_ struct lamina_label *labels = NULL;
        size_t n = 0;

        assert_ok(lamina_get_labels(store, id, &labels, &n));
        return n;
}

static void test_merged_spellings_stay_kept(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        uint64_t one, two, three, four;

        for (const char *const *name = (const char *const[]){ "app", "two", "three", "four", NULL }; *name;
             name++)
                scratch_import(store, *name, NULL);
        one = image_stat(store, "app").id;
        two = image_stat(store, "two").id;
        three = image_stat(store, "three").id;
        four = image_stat(store, "four").id;
        rewrite_tag(store, "two", "app:latest", two);
        assert_ok(lamina_set_labels_ref(store, "app", &(struct lamina_label){ "lamina.keep", "1" }, 1, 0));

        assert_ok(lamina_tag(store, "three", "app:latest"));
        assert_int_equal(count_labels(store, one), 0);
        assert_int_equal(count_labels(store, three), 1);

        assert_ok(lamina_tag(store, "four", "app"));
        assert_int_equal(count_labels(store, three), 0);
        assert_int_equal(count_labels(store, four), 1);
}

static void test_an_image_without_a_config_of_its_own(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        struct lamina_import_options options = { .struct_size = sizeof(options), .parent = "base" };
        _cleanup_free_ char *config = NULL;
        char platform[LAMINA_PLATFORM_SIZE];
        struct lamina_image_info base = { .struct_size = sizeof(base) };
        _cleanup_close_ int empty = open("/dev/null", O_RDONLY | O_CLOEXEC);
        lamina_layer *top;
        uint64_t id, again;

        assert_ok(lamina_create(store, "bare", NULL, NULL, NULL));
        assert_fails(lamina_layer_config(store, layer_stat(store, "bare").id, &config, NULL), -ENODATA,
                     "not made");

        assert_ok(lamina_image_create(store, NULL, CONFIG, strlen(CONFIG), 0, &id));
        assert_ok(lamina_image_stat_id(store, id, &base));
        assert_ok(lamina_tag(store, base.digest, "base"));
        assert_ok(lamina_import(store, empty, &options, &top));
        assert_ok(lamina_layer_config(store, lamina_layer_id(top), &config, NULL));
        assert_string_equal(config, CONFIG);

        assert_ok(lamina_image_create(store, top, NULL, 0, 0, &id));
        assert_ok(lamina_image_create(store, top, NULL, 0, 0, &again));
        assert_ok(lamina_image_platform(store, id, platform));
        assert_string_equal(platform, "linux/s390x");
        assert_int_equal(again, id);
        assert_ok(lamina_release(top));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_a_manifest_comes_back),
                scratch_test(test_wrong_manifests),
                scratch_test(test_a_tag_that_the_first_release_moved),
                scratch_test(test_two_spellings_of_the_first_release),
                scratch_test(test_merged_spellings_stay_kept),
                scratch_test(test_an_image_without_a_config_of_its_own),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
