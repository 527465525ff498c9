/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Telling an image archive from a layer, and reading its indexes, manifests and configs. A fuzzer cannot
 * guess digests, so the input is documents parted by NULs, in which "@N" stands for the hex digest of the
 * Nth. Each is a blob, and may also be index.json or manifest.json. An input that is a tar is taken as it is.
 */
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/buffer.h"
#include "image/catalog.h"
#include "image/input.h"
#include "tar/writer.h"

#define DOCUMENTS_MAX 10

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_archive(int fd)
{
        const struct lamina_load_options options = { 0 };
        _cleanup_manifest_ struct manifest *images = NULL;
        struct observer observer = OBSERVER_INIT(options);
        struct input input;

        (void) lseek(fd, 0, SEEK_SET);
        if (input_open(&input, NULL, fd, &options, &observer) >= 0 && input.is_image &&
            catalog_read(&input.bundle, NULL, NULL, &images) >= 0)
                for (size_t i = 0; i < images->n_layers; i++)
                        (void) input.bundle.origin.has(&input.bundle.origin, &images->layers[i].blob);
        input_done(&input);
}

static void add_file(struct spool *tar, const char *path, const struct buffer *content)
{
        if (tar_write_entry(&tar->sink,
                            &(struct tar_entry){ .path = path, .mode = S_IFREG, .size = content->size },
                            content->data) < 0)
                abort();
}

static void write_documents(struct spool *tar, const char *text, const char *end)
{
        char paths[DOCUMENTS_MAX][BLOB_PATH_SIZE];

        for (int n = 0; n < DOCUMENTS_MAX && text < end; n++, text++) {
                _cleanup_(buffer_free) struct buffer document = { 0 };
                struct digest digest;

                buffer_extend(&document, 0);
                for (; text < end && *text; text++)
                        if (*text == '@' && text + 1 < end && text[1] >= '0' && text[1] < '0' + n)
                                buffer_printf(&document, "%s", paths[*++text - '0'] + strlen(BLOB_DIRECTORY));
                        else
                                buffer_append(&document, text, 1);

                if (document.failed || digest_compute(document.data, document.size, &digest) < 0)
                        abort();
                add_file(tar, blob_path_format(&digest, paths[n]), &document);
                if (strstr(document.data, "manifests") || strstr(document.data, "Config"))
                        add_file(tar, document.data[0] == '[' ? FILE_DOCKER_MANIFEST : FILE_OCI_INDEX,
                                 &document);
        }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_(spool_close) struct spool tar = SPOOL_INIT;

        spool_init(&tar, memfd_create("archive", MFD_CLOEXEC));
        if (size >= TAR_BLOCK && tar_checksum_valid((const void *) data))
                (void) tar.sink.write(&tar.sink, data, size);
        else
                write_documents(&tar, (const char *) data, (const char *) data + size);

        read_archive(tar.fd);
        return 0;
}
