/* SPDX-License-Identifier: Apache-2.0 */
/* An image's layers unpack at once. Each needs its parent only to finish, and waits for it then. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "api/transfer.h"
#include "base/error.h"
#include "image/blob-hints.h"
#include "image/install.h"
#include "image/layer-workers.h"

struct stacking {
        const struct install *install;
        const struct manifest *image;
        struct digest *chain_ids;
        lamina_layer **handles; /* each is written by its own job, and read once that has succeeded */
        _Atomic uint64_t size;
};

struct layer_job {
        struct source source;
        struct stacking *stacking;
        struct worker_job *job;
        const struct manifest_layer *layer;
        struct blob_reader *reader;
        atomic_bool verified;
        bool try_local_copy;
        struct local_copy local_copy;
        bool try_partial, is_partial, read_failed, fetched;
        uint64_t spared; /* of its blob */
};

static ssize_t job_read(struct source *source, void *buffer, size_t size)
{
        struct layer_job *job = (struct layer_job *) source;
        ssize_t n = job->reader->source.read(&job->reader->source, buffer, size);

        /* A partial pull never sees all of the blob, so it cannot vouch for its digest. */
        if (n == 0 && !job->is_partial)
                atomic_store(&job->verified, true);
        if (n < 0 && n != -EAGAIN)
                job->read_failed = true;
        return n;
}

/* Returns 0 if the whole blob may help after a partial pull's failure, and else that failure. */
static int give_up_partial(struct layer_job *job, int cause, const char *message)
{
        if (cause == -ECANCELED || cause == -ETIMEDOUT || cause == -ECONNREFUSED || cause == -EHOSTUNREACH ||
            cause == -ENOSPC || cause == -EDQUOT)
                return cause;
        if (job->stacking->install->origin->resumes_partial && cause != -EBADMSG && cause != -EOPNOTSUPP &&
            cause != -EPROTO)
                return cause;

        observer_warn(job->stacking->install->origin->observer, "layer %zu: downloading all of it: %s",
                      job->job->index + 1, message);
        job->try_partial = job->is_partial = false;
        return 0;
}

static int job_open(void *userdata, struct source **ret)
{
        struct layer_job *job = userdata;
        struct origin *origin = job->stacking->install->origin;
        struct blob blob = job->layer->blob;
        int r;

        *ret = job->try_local_copy ? transfer_open_local_copy(&job->local_copy, job->stacking->install->store,
                                                              &job->layer->diff_id)
                                   : NULL;
        if (*ret)
                return 0;

        *ret = &job->source;
        r = job->try_partial ? origin->open_partial(origin, job->layer, &job->reader) : 0;
        job->is_partial = r > 0;
        if (r < 0)
                r = give_up_partial(job, r, lamina_last_error());
        if (r != 0)
                return MIN(r, 0);

        /* An uncompressed blob's digest is the DiffID, which the import checks. */
        blob.digest_checked_later = digest_equal(&blob.digest, &job->layer->diff_id);
        return blob_open(origin, &blob, &job->reader);
}

static int job_parent(void *userdata, lamina_layer **ret)
{
        struct layer_job *job = userdata;
        int r = layer_workers_await_previous(job->job);

        if (r >= 0)
                *ret = job->stacking->handles[job->job->index - 1];
        return r;
}

static int job_progress(void *userdata, const struct lamina_progress *progress)
{
        const struct layer_job *job = userdata;
        struct origin *origin = job->stacking->install->origin;
        struct lamina_progress relayed = { .struct_size = sizeof(relayed),
                                           .step = progress->step,
                                           .subject = DIGEST_TEXT(&job->layer->diff_id),
                                           .done = progress->done,
                                           .total = progress->total };

        if (job->local_copy.producer)
                relayed.total = 0;
        if (job->reader && strcmp(progress->step, "unpack") == 0) {
                relayed.step = origin->step;
                relayed.total = job->reader->size == BLOB_SIZE_UNKNOWN ? 0 : job->reader->size;

                /* It counts bytes of the tar, where a download counts those of the blob. */
                if (job->is_partial && relayed.total > 0) {
                        const double part = (double) relayed.done / (double) relayed.total;

                        relayed.total = job->layer->blob.size;
                        relayed.done = MIN((uint64_t) (part * (double) relayed.total), relayed.total);
                }
        }
        return observer_relay_progress(origin->observer, &relayed);
}

static void job_warning(void *userdata, const char *message)
{
        const struct layer_job *job = userdata;

        observer_warn(job->stacking->install->origin->observer, "layer %zu: %s", job->job->index + 1,
                      message);
}

static int add_size(struct stacking *stacking, const lamina_layer *handle)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        uint64_t max_size = stacking->install->max_size;

        if (max_size == 0 || lamina_stat_id(stacking->install->store, lamina_layer_id(handle), &info) < 0 ||
            atomic_fetch_add(&stacking->size, info.size) + info.size <= max_size)
                return 0;
        return error_set(-EFBIG, "with it the image's files come to more than the limit of %" PRIu64 " bytes",
                         max_size);
}

static int feed(struct layer_job *job, const struct import_request *request, lamina_layer **ret)
{
        lamina_store *store = job->stacking->install->store;
        struct origin *origin = job->stacking->install->origin;
        bool from_local_copy;
        int r = 0;

        /* A layer that the image repeats has a local copy as soon as the layers below are in. It is not
         * claimed yet, so nobody waits for it. */
        if (job->try_local_copy &&
            manifest_first_like(job->stacking->image, job->job->index) < job->job->index)
                while ((r = layer_workers_await_previous(job->job)) == -EAGAIN)
                        continue;
        if (r >= 0)
                r = transfer_import_layer(store, request, ret);

        from_local_copy = job->local_copy.producer != NULL;
        local_copy_close(&job->local_copy);

        /* The local copy may be damaged, and nobody know it yet. */
        if (r < 0 && r != -ECANCELED && from_local_copy) {
                job->try_local_copy = false;
                r = transfer_import_layer(store, request, ret);
        }

        /*
         * The import's own message may name the digest of a tar with files of the store in it. Whoever wrote
         * the table could put that in a config, and so get files of which they knew only the digests.
         */
        if (r < 0 && job->is_partial) {
                const bool refuted = r == -EBADMSG && !job->read_failed;

                if (refuted && origin->partial_refuted)
                        origin->partial_refuted(origin);
                r = give_up_partial(job, r, refuted ? "its table does not describe it" : lamina_last_error());
                if (r == 0) {
                        blob_reader_freep(&job->reader);
                        r = transfer_import_layer(store, request, ret);
                }
        }

        if (r >= 0 && job->is_partial && origin->partial_confirmed)
                origin->partial_confirmed(origin, job->layer);

        job->spared = job->reader ? job->reader->spared : request->total;
        job->fetched = job->reader;
        blob_reader_freep(&job->reader);
        return r;
}

static int count_pulled(const struct layer_job *job, uint64_t blob_size)
{
        struct observer *observer = job->stacking->install->origin->observer;

        ++*(job->fetched ? &observer->layers_fetched : &observer->layers_found);
        observer->spared += job->spared;
        return job->spared > 0 ? observer_progress(observer, "reuse", DIGEST_TEXT(&job->layer->diff_id),
                                                   job->spared, blob_size)
                               : 0;
}

static int install_layer(void *userdata, struct worker_job *worker_job)
{
        struct stacking *stacking = userdata;
        const struct install *install = stacking->install;
        const size_t index = worker_job->index;
        lamina_layer **handle = &stacking->handles[index];
        struct layer_job job = {
                .source.read = job_read,
                .stacking = stacking,
                .job = worker_job,
                .layer = &stacking->image->layers[index],
                .try_local_copy = install->repository != NULL,
                .try_partial = install->origin->open_partial != NULL,
        };
        const struct import_request request = {
                .flags = install->import_flags | LAMINA_IMPORT_EPHEMERAL,
                .max_size = install->max_size,
                .total = job.layer->blob.size == BLOB_SIZE_UNKNOWN ? 0 : job.layer->blob.size,
                .diff_id = &job.layer->diff_id,
                .parent_chain_id = index > 0 ? &stacking->chain_ids[index - 1] : NULL,
                .open_source = job_open,
                .get_parent = job_parent,
                .userdata = &job,
                .progress = job_progress,
                .warning = job_warning,
                .report_userdata = &job,
        };
        int r;

        r = feed(&job, &request, handle);
        if (r >= 0)
                r = add_size(stacking, *handle);
        if (r < 0)
                return r == -ECANCELED
                               ? r
                               : error_prefix(r, "layer %zu (%s)", index + 1, BLOB_NAME(&job.layer->blob));

        if (job.verified || install->repository)
                blob_hints_add(*handle, job.layer, install->repository, job.verified);
        return install->repository ? count_pulled(&job, request.total) : 0;
}

int install_layers(const struct install *install, const struct manifest *image, lamina_layer **ret_top)
{
        const size_t n = image->n_layers;
        _cleanup_free_ struct digest *chain_ids = calloc(n + 1, sizeof(*chain_ids));
        _cleanup_free_ lamina_layer **handles = calloc(n + 1, sizeof(lamina_layer *));
        struct stacking stacking = {
                .install = install, .image = image, .chain_ids = chain_ids, .handles = handles
        };
        int r = 0;

        if (!chain_ids || !handles)
                return error_oom();

        for (size_t i = 0; i < n && r >= 0; i++)
                r = digest_chain(i > 0 ? &chain_ids[i - 1] : NULL, &image->layers[i].diff_id, &chain_ids[i]);
        if (r >= 0)
                r = layer_workers_run(n, install->jobs, install->origin->observer, install_layer, &stacking);
        if (r >= 0)
                *ret_top = n > 0 ? TAKE_PTR(handles[n - 1]) : NULL;

        /* The top keeps the others. Without it each goes as its child does. */
        for (size_t i = n; i > 0; i--)
                transfer_releasep(&handles[i - 1]);
        return r;
}
